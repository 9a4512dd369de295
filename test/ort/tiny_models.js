/** Models with random weights and the interfaces that the libraries expect. onnxruntime 1.14 reads them too. */
import {cpSync, mkdirSync, readFileSync, writeFileSync} from 'node:fs';
import {dirname, join} from 'node:path';
import {create, fromBinary, toBinary} from '@bufbuild/protobuf';
import {ModelProtoSchema, NodeProtoSchema, TensorProtoSchema} from 'onnx-buf';
import {KOKORO_SETTINGS} from '../pretrained/files.js';
import {decoderBytes, VOCABULARY} from '../support/onnx_decoders.js';
import {data, int64, modelBytes, node, noise, scalar, tensorProto} from '../support/onnx_models.js';
import {writeTinyLanguageModel} from '../support/tiny_language_model.js';

const [LAYERS, HEADS, HEAD_SIZE] = [2, 2, 16];
const IDS = {type: 'int64', shape: ['batch_size', 's']};
const nodeProtos = (...nodes) => nodes.map(each => create(NodeProtoSchema, each));

function write(path, contents) {
  mkdirSync(dirname(path), {recursive: true});
  writeFileSync(path, contents);
}

/** onnxruntime 1.14 lacks SkipSimplifiedLayerNormalization. */
function withoutSkipNorm(each) {
  if (each.opType !== 'SkipSimplifiedLayerNormalization') return [each];
  const {input: [x, skip, gain], output: [normed, , , sum]} = each;
  return nodeProtos(node('Add', [x, skip], sum), node('SimplifiedLayerNormalization', [sum, gain], normed));
}

function writeModel(path, bytes, edit = () => {}) {
  const model = fromBinary(ModelProtoSchema, bytes);
  [model.irVersion, model.opsetImport[0].version] = [8n, 17n];
  model.graph.node = model.graph.node.flatMap(withoutSkipNorm);
  edit(model.graph);
  write(path, toBinary(ModelProtoSchema, model));
}

function rename(graph, newName) {
  for (const each of [...graph.input, ...graph.output]) each.name = newName(each.name);
  for (const each of graph.node) {
    [each.input, each.output] = [each.input.map(newName), each.output.map(newName)];
    for (const {g} of each.attribute) if (g !== undefined) rename(g, newName);
  }
}

/** As Optimum names the inputs of T5's merged decoder, which has no mask of its own. */
function asT5Decoder(graph) {
  rename(graph, name => name.replace('encoder_states', 'encoder_hidden_states')
      .replace(/^(past|present)\.(\d+)\.(key|value)$/, '$1.$2.decoder.$3').replace(/^past\./, 'past_key_values.'));
  graph.input = graph.input.filter(({name}) => name !== 'attention_mask');
  for (const {name, type} of graph.input) if (name !== 'use_cache_branch') type.value.value.shape.dim[0].value.value = 'batch_size';
  const constants = {second: int64(0, 1), one: int64(1)};
  graph.initializer.push(...Object.entries(constants).map(each => create(TensorProtoSchema, tensorProto(...each))));
  graph.node.unshift(...nodeProtos(
    node('Shape', ['past_key_values.0.decoder.key'], 'seen', {start: 2, end: 3}), node('Mul', ['seen', 'second'], 'added'),
    node('Shape', ['input_ids'], 'new'), node('Add', ['new', 'added'], 'all'), node('Expand', ['one', 'all'], 'attention_mask'),
  ));
}

function writeEncoderDecoder(folder) {
  writeTinyLanguageModel(folder);
  write(join(folder, 'config.json'), JSON.stringify({
    model_type: 't5', architectures: ['T5ForConditionalGeneration'], is_encoder_decoder: true, vocab_size: VOCABULARY,
    num_layers: LAYERS, num_decoder_layers: LAYERS, num_heads: HEADS, d_kv: HEAD_SIZE, decoder_start_token_id: 2,
  }));
  writeModel(join(folder, 'onnx/encoder_model.onnx'), modelBytes({
    nodes: [node('Gather', ['table', 'input_ids'], 'rows'), node('Tanh', ['rows'], 'last_hidden_state')],
    inputs: {input_ids: IDS}, weights: {table: noise([VOCABULARY, HEADS * HEAD_SIZE], 5)}, outputs: {last_hidden_state: 'float32'},
  }));
  const decoder = decoderBytes({attention: 'composed', cross: 'cached', layers: LAYERS, heads: HEADS, kvHeads: HEADS, headSize: HEAD_SIZE});
  writeModel(join(folder, 'onnx/decoder_model_merged.onnx'), decoder, asT5Decoder);
}

/** As with Kokoro, the data decides how long the sound is. */
const SPEAKER = {
  nodes: [
    node('Gather', ['table', 'input_ids'], 'sounds'), node('MatMul', ['style', 'tone'], 'voice'), node('Add', ['sounds', 'voice'], 'said'),
    node('Reshape', ['said', 'row'], 'frames'), node('Cast', ['input_ids'], 'ids', {to: 1}),
    node('ReduceSum', ['ids'], 'sum', {keepdims: 0}), node('Div', ['sum', 'speed'], 'time'), node('Cast', ['time'], 'end', {to: 7}),
    node('Slice', ['frames', 'zero', 'end', 'one'], 'cut'), node('Sin', ['cut'], 'waveform'),
  ],
  inputs: {input_ids: IDS, style: {type: 'float32', shape: [1, 256]}, speed: {type: 'float32', shape: [1]}},
  weights: {table: noise([178, 256], 1), tone: noise([256, 256], 2), row: int64(1, -1), zero: int64(0), one: int64(1)},
  outputs: {waveform: 'float32'},
};

const SEGMENTER = {
  nodes: [
    node('Conv', ['input', 'first'], 'coarse', {strides: [8, 8]}), node('Relu', ['coarse'], 'active'),
    node('Conv', ['active', 'second'], 'scores', {pads: [1, 1, 1, 1]}), node('Div', ['scores', 'spread'], 'tamed'),
    node('Sigmoid', ['tamed'], 'chances'), node('Resize', ['chances', '', 'scales'], 'output', {mode: 'linear'}),
  ],
  inputs: {input: {type: 'float32', shape: [1, 3, 1024, 1024]}},
  weights: {first: noise([4, 3, 3, 3], 1), second: noise([1, 4, 3, 3], 2), spread: scalar(2), scales: data('float32', [1, 1, 8, 8])},
  outputs: {output: 'float32'},
};

const PICTURE_CACHE = {
  nodes: [node('Sub', ['one', 'past'], 'present')], inputs: {past: {type: 'float32', shape: [1, 3, 2, 2]}}, weights: {one: scalar(1)},
  outputs: {present: 'float32'},
};

/** `kokoro` is a folder with that model's config and tokenizer. */
export function writeTinyModels(folder, kokoro) {
  const decoder = join(folder, 'tiny/decoder');
  writeTinyLanguageModel(decoder, 'composed');
  for (const name of ['model', 'decoder_model_merged']) {
    writeModel(join(decoder, `onnx/${name}.onnx`), readFileSync(join(decoder, 'onnx/model.onnx')));
  }
  writeEncoderDecoder(join(folder, 'tiny/t5'));
  for (const name of KOKORO_SETTINGS) cpSync(join(kokoro, name), join(folder, 'tiny/kokoro', name));
  writeModel(join(folder, 'tiny/kokoro/onnx/model.onnx'), modelBytes(SPEAKER));
  writeModel(join(folder, 'tiny/segmenter.onnx'), modelBytes(SEGMENTER));
  writeModel(join(folder, 'tiny/picture_cache.onnx'), modelBytes(PICTURE_CACHE));
}
