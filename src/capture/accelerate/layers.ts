/** Looks inside a model of tfjs-layers for what a recording of it depends on. */
import type {Variable} from '@tensorflow/tfjs-core';
import {baseWith, chainOf, registeredPrototypes, watchStatesOf} from '../../backend/patches';
import type {Inspection} from './replayer';

export interface Layer {
  readonly name: string;
  readonly weights: readonly {read(): Variable}[];
  /** Functions whose results training adds to the loss. */
  readonly losses: readonly unknown[];
  /** What a wrapper, such as TimeDistributed, wraps. */
  readonly layer?: Layer;
  /** Of an RNN's cell. */
  readonly dropoutFunc?: unknown;
}

export interface LayersModel extends Layer {
  readonly layers: readonly Layer[];
  /** Of a Sequential, once it is built. */
  readonly model?: LayersModel;
}

/** The classes of tfjs-layers whose work depends only on their inputs, their fields and Math.random. RandomWidth counts its calls. */
const BUILT_IN = new Set((
  'Activation Add AlphaDropout Average AveragePooling1D AveragePooling2D AveragePooling3D BatchNormalization Bidirectional ' +
  'CategoryEncoding CenterCrop Concatenate Conv1D Conv2D Conv2DTranspose Conv3D Conv3DTranspose ConvLSTM2D ConvLSTM2DCell ' +
  'Cropping2D Dense DepthwiseConv2D Dot Dropout ELU Embedding Flatten Functional GRU GRUCell GaussianDropout GaussianNoise ' +
  'GlobalAveragePooling1D GlobalAveragePooling2D GlobalMaxPooling1D GlobalMaxPooling2D InputLayer LSTM LSTMCell LayerNormalization ' +
  'LeakyReLU Masking MaxPooling1D MaxPooling2D MaxPooling3D Maximum Minimum Model Multiply PReLU Permute RNN ReLU ' +
  'RepeatVector Rescaling Reshape Resizing SeparableConv2D Sequential SimpleRNN SimpleRNNCell Softmax SpatialDropout1D ' +
  'StackedRNNCells ThresholdedReLU TimeDistributed UpSampling2D ZeroPadding2D').split(' '));

/** Where a layer keeps other layers. */
const PARTS = ['layers', 'layer', 'forwardLayer', 'backwardLayer', 'cell', 'cells'];
/** Fields that a call itself replaces, or `fit` and `evaluate` of a model that is part of this one. */
const SCRATCH = [
  'states_', 'keptStates', 'stateSpec', 'dropoutMask', 'recurrentDropoutMask', 'history', 'isTraining', 'stopTraining_', 'testFunction',
];

export function layersIn(layer: Layer, found = new Set<Layer>()): Set<Layer> {
  for (const part of PARTS.flatMap(name => (layer as unknown as Record<string, Layer|Layer[]|undefined>)[name] ?? [])) {
    if (typeof part === 'object' && 'computeOutputShape' in part && !found.has(part)) layersIn(part, found.add(part));
  }
  return found;
}

/** The name under which TF.js saves the object's class. Null for a subclass that inherits or repeats an ancestor's name. */
export function classNameOf({constructor}: object): string|null {
  const [own, ...ancestors] = chainOf(constructor) as {className?: string}[];
  return ancestors.some(({className}) => className === own.className) ? null : own.className ?? null;
}

/** Whether the layer's own copy of tfjs-layers has another class of that name. */
function borrowsName(layer: Layer, name: string): boolean {
  const base = baseWith(layer, 'apply');
  return registeredPrototypes(name).some(each => each !== Object.getPrototypeOf(layer) && baseWith(each, 'apply') === base);
}

function isBuiltIn(layer: Layer): boolean {
  const name = classNameOf(layer) as string;
  return BUILT_IN.has(name) && !borrowsName(layer, name) && !Object.hasOwn(layer, 'call') && !Object.hasOwn(layer, 'apply');
}

/** Returns a test of whether the object's fields still hold the same things. */
export function watchFields(object: object): () => boolean {
  const before = Object.values(object);
  const isScratch = Object.keys(object).map(name => SCRATCH.includes(name));
  return () => {
    const now = Object.values(object);
    if (now.length !== before.length) return false;
    for (let i = 0; i < now.length; i++) {
      if (!Object.is(now[i], before[i]) && !isScratch[i]) return false;
    }
    return true;
  };
}

export function inspectLayers(model: LayersModel): Inspection {
  const layers = [...layersIn(model)];
  // The model may come from another copy of tfjs-layers than the one that core knows.
  layers.forEach(watchStatesOf);
  const custom = layers.find(layer => !isBuiltIn(layer));
  const watches = [model.layers, ...layers].map(watchFields);
  return {
    customCode: custom === undefined ? null : `the custom layer ${custom.name}`,
    variables: layers.flatMap(layer => layer.weights).map(weight => weight.read()),
    isUnchanged: () => watches.every(isUnchanged => isUnchanged()),
  };
}
