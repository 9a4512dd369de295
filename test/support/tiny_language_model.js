/** A decoder with random weights and a vocabulary of a few words, as a folder that transformers.js reads. */
import {mkdirSync, writeFileSync} from 'node:fs';
import {join} from 'node:path';
import {create, fromBinary, toBinary} from '@bufbuild/protobuf';
import {ModelProtoSchema, TensorShapeProtoSchema} from 'onnx-buf';
import {decoderBytes, VOCABULARY} from './onnx_decoders.js';

const WORDS = ['unknown', 'user', 'assistant', 'red', 'green', 'blue', 'sun', 'moon', 'rain', 'snow', 'wind'];
const SIZES = {layers: 2, heads: 2, kvHeads: 1, headSize: 16};

/** With the names that transformers.js knows, and the shape that exporters declare for logits. */
function renamed(bytes) {
  const model = fromBinary(ModelProtoSchema, bytes);
  const rename = name => name.replace(/^past\./, 'past_key_values.');
  for (const node of model.graph.node) node.input = node.input.map(rename);
  for (const input of model.graph.input) {
    input.name = rename(input.name);
    input.type.value.value.shape.dim[0].value.value = 'batch_size';
  }
  const [ids, logits] = [model.graph.input[0], model.graph.output[0]].map(({type}) => type.value.value);
  logits.shape = create(TensorShapeProtoSchema, {dim: [...ids.shape.dim, {value: {case: 'dimValue', value: BigInt(VOCABULARY)}}]});
  return toBinary(ModelProtoSchema, model);
}

export function writeTinyLanguageModel(folder, attention = 'grouped') {
  const files = {
    'config.json': {
      model_type: 'llama', architectures: ['LlamaForCausalLM'], vocab_size: VOCABULARY, hidden_size: SIZES.heads * SIZES.headSize,
      num_hidden_layers: SIZES.layers, num_attention_heads: SIZES.heads, num_key_value_heads: SIZES.kvHeads,
    },
    'generation_config.json': {},
    'tokenizer.json': {
      added_tokens: [], normalizer: null, pre_tokenizer: {type: 'WhitespaceSplit'}, post_processor: null,
      decoder: {type: 'WordPiece', prefix: '##'},
      model: {
        type: 'WordPiece', unk_token: WORDS[0], continuing_subword_prefix: '##',
        vocab: Object.fromEntries(WORDS.map((word, i) => [word, i])),
      },
    },
    'tokenizer_config.json': {
      tokenizer_class: 'PreTrainedTokenizer', model_max_length: 1000,
      chat_template: '{% for each in messages %}{{ each.role }} {{ each.content }} {% endfor %}assistant',
    },
  };
  mkdirSync(join(folder, 'onnx'), {recursive: true});
  for (const [name, contents] of Object.entries(files)) writeFileSync(join(folder, name), JSON.stringify(contents));
  writeFileSync(join(folder, 'onnx/model.onnx'), renamed(decoderBytes({...SIZES, attention})));
}
