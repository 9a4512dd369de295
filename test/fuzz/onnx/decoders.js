/**
 * Cases that hold two conversations with one small decoder. A case is a list of events, each in one of the conversations. Every
 * event is possible in every state, so any of them can be left out.
 */
import {inspect} from 'node:util';
import {decoderBytes, VOCABULARY} from '../../support/onnx_decoders.js';
import {data, noise} from '../../support/onnx_models.js';
import {Random} from '../random.js';
import {chooseUsage, comparedCalls, plainerUsages, printUsage, shorterLists, smallerNumbers} from './sessions.js';

/** They cross 8 queries, 23 rows, 64 elements on the host, and the 128 spare rows of a cache. */
const PROMPT_LENGTHS = [1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 12, 23, 24, 65, 130];
/** Some tokens later the keys are split, at 512. */
const CACHE_LENGTHS = [1, 6, 61, 508, 510];
/** With smaller weights, attention is so nearly uniform that a wrong key would not show in the logits. */
const COMMON = {rows: 2048, weightScale: 3};
const SMALLEST = {layers: 1, heads: 2, kvHeads: 1, headSize: 8};

const FLOAT32_FORMS = [
  () => ({attention: 'grouped'}),
  () => ({attention: 'composed'}),
  random => ({
    attention: 'grouped', isPacked: random.chance(0.5), hasPositions: random.chance(0.4), hasBias: random.chance(0.3),
    pairs: random.pick([0, 2, 4]),
    attributes: random.pick([{}, {local_window_size: 4}, {rotary_interleaved: 1, softcap: 1.5}]),
  }),
  random => ({
    attention: 'composed', rotatesHalves: true, hasPositions: random.chance(0.6), fill: random.pick([-3e38, -Infinity]),
    isInBranch: random.chance(0.3), castsCaches: random.chance(0.2), tilesHeads: random.chance(0.2),
  }),
  random => ({attention: random.pick(['grouped', 'composed']), layers: 2, pairs: 2, lastHeadSize: random.pick([6, 12, 260])}),
  random => ({attention: random.pick(['grouped', 'composed', 'composed']), cross: random.pick(['computed', 'cached'])}),
];

/** Seeds take these in turn. */
export const FORMS = [
  ...FLOAT32_FORMS,
  random => ({...random.pick(FLOAT32_FORMS)(random), type: 'float16'}),
  random => ({attention: random.pick(['grouped', 'composed']), pairs: 2, lastHeadSize: random.pick([5, 6, 7, 8]), type: 'float16'}),
  random => ({
    attention: 'grouped', norms: random.pick(['inside', 'before']), hasSinks: random.chance(0.4), pairs: random.pick([0, 2, 4]),
    ...random.chance(0.5) && {layers: 3, borrowers: random.int(1, 2)}, type: random.pick(['float32', 'float32', 'float16']),
    attributes: random.pick([{}, {local_window_size: 4}, {causal: 0}, {smooth_softmax: 1}]),
  }),
];
/** The reference rounds no cache. */
const FLOAT16_TOLERANCE = 1e-2;

const table = (rows, columns, element) => data('int64', rows.flatMap((row, i) =>
  Array.from({length: columns}, (_, column) => element(row, column, i))), [rows.length, columns]);
const isOfEncoder = name => name.includes('.encoder.');

async function withCaches(state, caller, change) {
  const caches = {};
  for (const [name, cache] of Object.entries(state.caches)) caches[name] = caller.own(await change(cache, name));
  return {...state, caches};
}

/** A conversation's state. `masks` has a row for each sequence of the batch. Each has `padding` more tokens of it than the one before. */
function started(caller, {batch, length, padding, encoderLength, seed}) {
  const pasts = caller.session.inputs.filter(({name}) => name.startsWith('past'));
  const caches = Object.fromEntries(pasts.map(({name, shape}, i) =>
    [name, caller.tensor(noise([batch, shape[1], isOfEncoder(name) ? 0 : length, shape[3]], seed + i))]));
  const masks = Array.from({length: batch}, (_, row) => maskOf(length, row * padding));
  return {caches, masks, padding, encoderLength, sources: [...masks.keys()].map(row => seed + row), hasRun: false};
}

/** Padding is on the left, and leaves at least one token. */
const maskOf = (length, padding) => Array.from({length}, (_, i) => Number(i >= Math.min(padding, length - 1)));

/** One call. Gives the state after it, or the same state if it is refused. `spoil` changes its feeds. */
async function extended(state, caller, label, count, seed, spoil = () => ({})) {
  const {caches, padding, encoderLength, sources, hasRun} = state;
  const past = state.masks[0].length;
  const masks = state.masks.map((mask, row) => [...mask, ...maskOf(count, past === 0 ? row * padding : 0)]);
  const random = new Random(seed);
  const makers = {
    input_ids: () => table(masks, count, () => random.int(0, VOCABULARY - 1)),
    attention_mask: () => table(masks, past + count, (mask, i) => mask[i]),
    position_ids: () => table(masks, count, (mask, i) => Math.max(past + i - mask.indexOf(1), 0)),
    use_cache_branch: () => data('bool', [Number(hasRun)]),
    bias: shape => noise([1, shape[1], count, past + count], seed),
    encoder_states: shape => data('float32', sources.flatMap(source => noise([encoderLength, shape[2]], source).values),
        [sources.length, encoderLength, shape[2]]),
  };
  Object.assign(makers, spoil(masks, count));
  const feeds = caller.session.inputs.map(({name, shape}) => [name, caches[name] ?? caller.tensor(makers[name](shape))]);
  // To read a cache may change where it is kept, so only some events do.
  const outputs = await caller.call(label, Object.fromEntries(feeds), name => name.endsWith('logits'));
  if (outputs === null) return state;
  const presentOf = name => Object.entries(outputs).find(([output]) => output.endsWith(name.replace('past', 'present')))[1];
  return {...await withCaches(state, caller, (_, name) => presentOf(name)), masks, hasRun: true};
}

const SPOILERS = {
  'a mask that is too long': masks => ({attention_mask: () => table(masks, masks[0].length + 2, () => 1)}),
  'too large a batch': (masks, count) => ({input_ids: () => table([...masks, ...masks, ...masks], count, () => 1)}),
};

/** `choose` gives an event's fields, and `apply` the conversation's next state. */
export const EVENTS = {
  start: {
    weight: 1,
    choose: random => ({
      batch: random.pick([1, 1, 1, 2, 3]), length: random.chance(0.7) ? 0 : random.pick(CACHE_LENGTHS), padding: random.pick([0, 1, 2]),
      encoderLength: random.pick([1, 3, 4, 9, 24]),
    }),
    apply: (_, event, {caller}) => started(caller, event),
  },
  prefill: {
    weight: 4,
    choose: random => ({count: random.chance(0.04) ? 0 : random.pick(PROMPT_LENGTHS)}),
    apply: (state, {count, seed}, {caller, label}) => extended(state, caller, label, count, seed),
  },
  decode: {
    weight: 5,
    choose: random => ({count: random.pick([1, 1, 2, 3])}),
    async apply(state, {count, seed}, {caller, label, advance}) {
      for (let i = 0; i < count; i++) state = advance(await extended(state, caller, `${label}, token ${i}`, 1, seed + i));
      return state;
    },
  },
  /** It goes on from where the other conversation is. */
  branch: {weight: 2, apply: (state, event, {other}) => other},
  rewind: {
    weight: 2,
    choose: random => ({count: random.pick([1, 1, 2, 3, 8])}),
    async apply(state, {count}, {caller}) {
      const rows = Math.max(state.masks[0].length - count, 0);
      const rewound = await withCaches(state, caller, (cache, name) => isOfEncoder(name) ? cache : caller.session.rewind(cache, rows));
      return {...rewound, masks: state.masks.map(mask => mask.slice(0, rows))};
    },
  },
  /** As beam search does. It may change the size of the batch. */
  reorder: {
    weight: 2,
    choose: random => ({growth: random.pick([0, 0, 0, 1, -1])}),
    async apply(state, {growth, seed}, {caller}) {
      const [random, batch] = [new Random(seed), state.masks.length];
      const order = Array.from({length: Math.min(Math.max(batch + growth, 1), 4)}, () => random.int(0, batch - 1));
      const reordered = await withCaches(state, caller, cache => caller.session.reorder(cache, order));
      return {...reordered, masks: order.map(row => state.masks[row]), sources: order.map(row => state.sources[row])};
    },
  },
  throughHost: {
    weight: 1,
    apply: (state, event, {caller}) =>
      withCaches(state, caller, async cache => caller.session.tensor({...await caller.session.read(cache), type: 'float32'})),
  },
  /** The read comes after the next call at the earliest. */
  readLater: {
    weight: 1.5,
    apply(state, event, {caller, label}) {
      for (const [name, cache] of Object.entries(state.caches)) caller.check(`${label}, ${name}`, cache);
      return state;
    },
  },
  badCall: {
    weight: 1,
    choose: random => ({count: random.pick([1, 1, 3]), fault: random.pick(Object.keys(SPOILERS))}),
    async apply(state, {count, seed, fault}, {caller, label}) {
      await extended(state, caller, label, count, seed, SPOILERS[fault]);
      return state;
    },
  },
};

function generate(seed) {
  const random = new Random(seed);
  const [heads, kvHeads] = random.pick([[2, 1], [2, 1], [2, 2], [4, 2]]);
  const form = {...SMALLEST, heads, kvHeads, layers: random.pick([1, 1, 2]), ...FORMS[seed % FORMS.length](random)};
  const event = (kind, conversation, fields) => ({kind, conversation, ...EVENTS[kind].choose?.(random), ...fields, seed: random.newSeed()});
  const kinds = Object.entries(EVENTS).map(([kind, {weight}]) => ({kind, weight}));
  const opening = conversation => [event('start', conversation), event('prefill', conversation)];
  const further = ({kind}, conversation = random.pick([0, 0, 1])) => {
    if (kind === 'start') return opening(conversation);
    // Both add to the same cache, and then the first must still have its own rows.
    if (kind === 'branch') {
      const turns = random.shuffled([0, 1]);
      return [event(kind, conversation), ...[...turns, turns[0]].map(each => event(random.chance(0.8) ? 'decode' : 'prefill', each))];
    }
    return [event(kind, conversation), ...kind === 'decode' ? [] : [event('decode', conversation)]];
  };
  // A few seeds in a row have every kind.
  const inTurn = [0, 1].map(i => kinds[(2 * seed + i) % kinds.length]);
  const others = Array.from({length: 4}, () => random.pickByWeight(kinds));
  // The first tokens are enough for the later ones to replay.
  const events = [
    ...opening(0), event('decode', 0, {count: 7}), ...further({kind: 'branch'}, 1), ...opening(1),
    ...random.shuffled([...inTurn, ...others]).flatMap(kind => further(kind)), event('readLater', 0), event('readLater', 1),
  ];
  return {form, events, usage: chooseUsage(random)};
}

async function play({events}, caller) {
  const empty = started(caller, {batch: 1, length: 0, padding: 0, encoderLength: 3, seed: 0});
  const states = [empty, empty];
  for (const [i, event] of events.entries()) {
    const {kind, conversation} = event;
    const advance = state => {
      states[conversation] = state;
      caller.disposeAllBut(states.flatMap(({caches}) => Object.values(caches)));
      return state;
    };
    advance(await EVENTS[kind].apply(states[conversation], event, {caller, label: `event ${i}`, other: states[1 - conversation], advance}));
  }
}

/** The largest cuts come first. */
function* smaller(testCase) {
  const {form, events, usage} = testCase;
  for (const fewer of shorterLists(events)) yield {...testCase, events: fewer};
  for (const plainer of plainerUsages(usage)) yield {...testCase, usage: plainer};
  for (const name of Object.keys(form).filter(each => each !== 'attention' && form[each] !== SMALLEST[each])) {
    const plainer = {...SMALLEST, ...Object.fromEntries(Object.entries(form).filter(([each]) => each !== name))};
    yield {...testCase, form: plainer};
  }
  for (const [i, event] of events.entries()) {
    for (const [field, least] of Object.entries({count: 1, batch: 1, length: 0, padding: 0})) {
      for (const less of smallerNumbers(event[field], least)) yield {...testCase, events: events.with(i, {...event, [field]: less})};
    }
  }
}

function print({form, events, usage}) {
  const inline = fields => inspect(fields, {breakLength: Infinity, compact: true});
  const lines = events.map(({kind, conversation, ...fields}, i) => `event ${i}: ${'AB'[conversation]} ${kind} ${inline(fields)}`);
  return [`decoderBytes(${inline({...form, ...COMMON})}); ${printUsage(usage)}`, ...lines].join('\n');
}

const toleranceOf = ({form}) => form.type === 'float16' ? FLOAT16_TOLERANCE : undefined;

export const decoders = {generate, ...comparedCalls(({form}) => decoderBytes({...form, ...COMMON}), play, toleranceOf), smaller, print};
