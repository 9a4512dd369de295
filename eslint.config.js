import js from '@eslint/js';
import globals from 'globals';
import ts from 'typescript-eslint';

/** Each layer may import only from those after it. */
const LAYERS = [
  'capture', 'reductions', 'random', 'kernels', 'ops', 'backend', 'graph', 'compiler', 'shader_preprocessor', 'runtime',
  'tuning', 'programs', 'wgsl',
];
/** These stand above every layer: one registers the kernels, and two run graphs to tune them. */
const ON_TOP = ['backend/register', 'tuning/file', 'tuning/measure'];

const OUTSIDE = ['index$', 'api$', 'loader_kernels$', 'node/', 'onnx/', 'ort/', 'plugin/'];

function importsAbove(layer) {
  const above = LAYERS.slice(0, LAYERS.indexOf(layer));
  const names = [...OUTSIDE, ...above.length > 0 ? ON_TOP : [], ...above.map(name => `${name}(/|$)`)];
  return `^${['random', 'shader_preprocessor'].includes(layer) ? '\\./' : '(\\.\\./)+'}(${names.join('|')})`;
}

const layerRules = LAYERS.map(layer => ({
  files: [`src/${layer}.ts`, `src/${layer}/**/*.ts`],
  ignores: ON_TOP.map(file => `src/${file}.ts`),
  rules: {
    'no-restricted-imports': ['error', {
      patterns: [
        {regex: importsAbove(layer), message: 'Imports never go up a layer.'},
        {regex: '^node:', message: 'Only src/node.ts, src/node/ and src/plugin/ know Node.'},
        {regex: '^@tensorflow/tfjs-backend-webgpu', message: 'The stock backend is only raced, never used.'},
      ],
    }],
  },
}));

/** A tensor has only the present numbers of sizes that are symbols, and a recording would keep them. */
const noTensorSizes = {
  create: context => {
    const services = context.sourceCode.parserServices;
    const check = (node, object, name) => {
      if (!['shape', 'size', 'strides'].includes(name)) return;
      if (services.getTypeAtLocation(object).getNonNullableType().getProperty('dataId') === undefined) return;
      context.report({node, message: `Use dimsOf, and not a tensor's ${name}.`});
    };
    return {
      'MemberExpression[computed=false]': node => check(node, node.object, node.property.name),
      'ObjectPattern > Property': node => check(node, node.parent, node.key.name),
    };
  },
};

export default ts.config(
    {ignores: ['build/', 'dist/']},
    js.configs.recommended,
    {rules: {'eqeqeq': ['error', 'always', {null: 'ignore'}], 'prefer-const': 'error', 'max-len': ['error', {code: 140}]}},
    {files: ['**/*.{js,cjs,mjs}'],
        languageOptions: {globals: {...globals.node, ...globals.browser, GPUBufferUsage: 'readonly', GPUMapMode: 'readonly'}}},
    {files: ['test/**/*.js'], languageOptions: {globals: globals.jasmine}},
    {
      files: ['src/**/*.ts'],
      extends: [ts.configs.strict],
      rules: {'@typescript-eslint/explicit-function-return-type': ['error', {allowExpressions: true}]},
    },
    ...layerRules,
    {
      files: ['src/onnx/**/*.ts'],
      ignores: ['src/onnx/lowering/signature.ts'],
      languageOptions: {parserOptions: {projectService: true}},
      plugins: {local: {rules: {'no-tensor-sizes': noTensorSizes}}},
      rules: {
        'local/no-tensor-sizes': 'error',
        'no-restricted-properties': ['error', ...['where', 'clipByValue'].map(property =>
          ({object: 'tf', property, message: 'Use the one in tensor_ops.ts, which follows symbolic sizes.'}))],
      },
    },
    ...['src/onnx/*.ts', 'src/onnx/*/*.ts'].map((files, depth) => ({files: [files], rules: {'no-restricted-imports': ['error', {patterns: [
      {regex: `^(node:|(\\.\\./){${depth + 1}}(?!${depth === 0 ? 'index$|' : ''}api$|arithmetic$|symbolic/|loader_kernels$))`,
        message: 'onnx/ uses the public API only.'},
    ]}]}})),
);
