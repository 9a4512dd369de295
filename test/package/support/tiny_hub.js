/** A folder that stands in for Hugging Face, with a tiny encoder under the name of the README's model, and a decoder that counts. */
import {create, toBinary} from '@bufbuild/protobuf';
import {ModelProtoSchema, TensorProto_DataType} from 'onnx-buf';
import {writeFiles} from './bundlers.js';
import {DECODER_MODEL, floatTensor, ONNX_MODEL, typedTensor, WORDS} from './model_files.js';

const [TOKENS, WIDTH] = [['[PAD]', 'Hello.', 'Good', 'morning!'], 384];
const TABLE = TOKENS.map((_, id) => Array.from({length: WIDTH}, (_, i) => Math.sin(id * WIDTH + i)));

const ENCODER_MODEL = {
  ...ONNX_MODEL,
  graph: {
    initializer: [{name: 'table', dataType: TensorProto_DataType.FLOAT, dims: [TOKENS.length, WIDTH].map(BigInt), floatData: TABLE.flat()}],
    node: [
      {opType: 'Gather', input: ['table', 'input_ids'], output: ['rows']}, {opType: 'Tanh', input: ['rows'], output: ['last_hidden_state']},
    ],
    input: [typedTensor('input_ids', [-1, -1], TensorProto_DataType.INT64)],
    output: [floatTensor('last_hidden_state', [-1, -1, WIDTH])],
  },
};

/** What the encoder gives for a text, pooled by the mean and normalized. */
export function embeddingOf(text) {
  const rows = text.split(' ').map(token => TABLE[TOKENS.indexOf(token)]);
  const sums = rows[0].map((_, i) => rows.reduce((sum, row) => sum + Math.tanh(row[i]), 0));
  return sums.map(sum => sum / Math.hypot(...sums));
}

function repository(name, model, settings) {
  const bytes = toBinary(ModelProtoSchema, create(ModelProtoSchema, model));
  return {
    // The device 'wasm' asks for the second.
    [`${name}/onnx/model.onnx`]: bytes, [`${name}/onnx/model_quantized.onnx`]: bytes,
    ...Object.fromEntries(Object.entries(settings).map(([file, value]) => [`${name}/${file}.json`, JSON.stringify(value)])),
  };
}

export function writeTinyHub(folder) {
  const vocab = Object.fromEntries(TOKENS.map((token, id) => [token, id]));
  writeFiles(folder, {
    ...repository('Xenova/all-MiniLM-L6-v2', ENCODER_MODEL, {
      config: {model_type: 'bert'},
      tokenizer: {
        added_tokens: [], normalizer: null, pre_tokenizer: {type: 'WhitespaceSplit'}, post_processor: null, decoder: null,
        model: {type: 'WordPiece', unk_token: TOKENS[0], continuing_subword_prefix: '##', vocab},
      },
      tokenizer_config: {tokenizer_class: 'PreTrainedTokenizer', pad_token: TOKENS[0], model_max_length: 100},
    }),
    ...repository('tiny/counter', DECODER_MODEL, {
      config: {
        model_type: 'llama', vocab_size: WORDS, hidden_size: WORDS, num_hidden_layers: 1, num_attention_heads: 1, num_key_value_heads: 1,
      },
      generation_config: {},
    }),
  });
}
