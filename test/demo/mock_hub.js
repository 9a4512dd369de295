/** A stand-in for the model hub, on loopback, with a tiny language model that can only write markup. */
import {createServer} from 'node:http';
import {create, toBinary} from '@bufbuild/protobuf';
import {AttributeProto_AttributeType as Kind, ModelProtoSchema, TensorProto_DataType} from 'onnx-buf';

export const TINY_MODEL = 'tiny/writer';
/** After each word the model writes the next, and the last ends the text. */
export const WORDS = ['?', 'go', '<img', 'src=x>', '<b>bold</b>', '&amp;', 'done', '<end>'];
/** Wide enough that no engine would work it out on the CPU. */
const WIDTH = 512;

function modelBytes() {
  const {FLOAT, INT64} = TensorProto_DataType;
  const matrix = (name, rows, columns, isOne) => {
    const values = Float32Array.from({length: rows * columns}, (_, i) => Number(isOne(Math.floor(i / columns), i % columns)));
    return {name, dataType: FLOAT, dims: [BigInt(rows), BigInt(columns)], rawData: new Uint8Array(values.buffer)};
  };
  const dimOf = size => ({value: typeof size === 'string' ? {case: 'dimParam', value: size} : {case: 'dimValue', value: BigInt(size)}});
  const info = (name, elemType, ...shape) =>
    ({name, type: {value: {case: 'tensorType', value: {elemType, shape: {dim: shape.map(dimOf)}}}}});
  const parts = ['key', 'value'];
  return toBinary(ModelProtoSchema, create(ModelProtoSchema, {irVersion: 10n, opsetImport: [{version: 11n}], graph: {
    node: [
      {opType: 'Gather', input: ['embedding', 'input_ids'], output: ['x']},
      {opType: 'MatMul', input: ['x', 'next'], output: ['logits']},
      {opType: 'Unsqueeze', input: ['x'], output: ['head'], attribute: [{name: 'axes', type: Kind.INTS, ints: [1n]}]},
      ...parts.map(part => ({
        opType: 'Concat', input: [`past_key_values.0.${part}`, 'head'], output: [`present.0.${part}`],
        attribute: [{name: 'axis', type: Kind.INT, i: 2n}],
      })),
    ],
    initializer: [
      matrix('embedding', WORDS.length, WIDTH, (row, column) => row === column),
      matrix('next', WIDTH, WORDS.length, (row, column) => row + 1 === column),
    ],
    input: [
      info('input_ids', INT64, 'batch_size', 'sequence_length'), info('attention_mask', INT64, 'batch_size', 'total_length'),
      ...parts.map(part => info(`past_key_values.0.${part}`, FLOAT, 'batch_size', 1, 'past_sequence_length', WIDTH)),
    ],
    output: [
      info('logits', FLOAT, 'batch_size', 'sequence_length', WORDS.length),
      ...parts.map(part => info(`present.0.${part}`, FLOAT, 'batch_size', 1, 'total_length', WIDTH)),
    ],
  }}));
}

function tinyFiles() {
  const end = WORDS.length - 1;
  const vocab = Object.fromEntries(WORDS.map((word, id) => [word, id]));
  const json = {
    'config.json':
        {model_type: 'llama', num_hidden_layers: 1, num_attention_heads: 1, num_key_value_heads: 1, hidden_size: WIDTH, eos_token_id: end},
    'generation_config.json': {eos_token_id: end},
    'tokenizer_config.json': {eos_token: WORDS[end], pad_token: WORDS[end], chat_template: '{{ messages[0].content }} go'},
    'tokenizer.json': {
      added_tokens: [{id: end, content: WORDS[end], special: true}], normalizer: null, pre_tokenizer: {type: 'WhitespaceSplit'},
      post_processor: null, decoder: null,
      model: {type: 'WordPiece', unk_token: WORDS[0], continuing_subword_prefix: '##', vocab},
    },
  };
  return new Map([
    ...Object.entries(json).map(([name, value]) => [name, Buffer.from(JSON.stringify(value))]), ['onnx/model_q4.onnx', modelBytes()],
  ]);
}

/**
 * Every model of the owner `tiny` is the same. While `hub.interrupt` is set, it gets the response that has sent half of the weights.
 * `hub.faults` may have a function for a file's name, which answers in the hub's place: it gets the response and the right body.
 * With `hub.ignoresRanges`, a request for one byte gets the whole file.
 */
export async function serveHub() {
  const files = tinyFiles();
  const hub = {downloads: [], faults: {}};
  const server = createServer(({url, headers}, response) => {
    const [, name] = url.match(/^\/tiny\/[^/]+\/resolve\/main\/(.*)/) ?? [];
    const body = files.get(name);
    response.setHeader('Access-Control-Allow-Origin', '*').setHeader('Access-Control-Expose-Headers', 'Content-Range');
    // Hugging Face does not tell whether a model is private or absent.
    if (body === undefined) return response.writeHead(name === undefined ? 401 : 404).end();
    const isProbe = headers.range !== undefined;
    if (name in hub.faults && !(isProbe && name.endsWith('.onnx'))) return hub.faults[name](response, body);
    if (isProbe && !hub.ignoresRanges) {
      return response.writeHead(206, {'Content-Range': `bytes 0-0/${body.length}`}).end(body.subarray(0, 1));
    }
    response.writeHead(200, {'Content-Length': body.length, 'Cache-Control': 'no-store'});
    if (isProbe || !name.endsWith('.onnx')) return response.end(body);
    hub.downloads.push(url);
    if (hub.interrupt === undefined) return response.end(body);
    response.write(body.subarray(0, body.length / 2), () => hub.interrupt(response));
  });
  await new Promise(resolve => server.listen(0, '127.0.0.1', resolve));
  const close = () => {
    server.closeAllConnections();
    server.close();
  };
  return Object.assign(hub, {url: `http://127.0.0.1:${server.address().port}/`, close});
}
