import {isMeaning} from '../../src/compiler/operation';
import {onlyReadRows} from '../../src/compiler/rewrites/read_rows';
import {BASELINE_PROFILE} from '../../src/device_profile';
import {Graph} from '../../src/graph/graph';
import {operand} from '../../src/graph/operand';
import {Snapshot} from '../../src/graph/snapshot';
import {Value} from '../../src/graph/value';
import {apply} from '../../src/ops/elementwise';
import {matMul} from '../../src/ops/products';
import {reduce, softmax} from '../../src/ops/reduce';
import {pad, reshape, scalar, slice, sliceAxis, transpose} from '../../src/ops/views';
import {Guards, now, Scope, SizeSymbol} from '../../src/symbolic/derived';
import {productOf, subtract} from '../../src/symbolic/dim';
import {Choices} from '../../src/tuning/choices';

const WIDTH = 512;
const TOKENS = 600;

function leaf(...shape) {
  const size = productOf(shape);
  return operand(Object.assign(new Value(now(size), 'float32'), typeof size !== 'number' && {dim: size}), shape);
}

const dense = (graph, x, columns = WIDTH) => matMul(graph, x, leaf(x.shape.at(-1), columns));
const tokens = (graph, batch = 1, count = TOKENS) => dense(graph, leaf(batch, count, WIDTH));
const last = (graph, x, count = 1) => sliceAxis(graph, x, 1, subtract(x.shape[1], count), count);

function listOf(build) {
  const graph = new Graph({profile: BASELINE_PROFILE, choices: new Choices()});
  return new Snapshot([build(graph)].flat().map(({value}) => value), true).describe();
}

const rewritten = (list, servesAnySize = false) => onlyReadRows(list, {profile: BASELINE_PROFILE, servesAnySize});

/** Of each product in turn, at the present sizes. */
function rowsIn({nodes, order}) {
  return order.map(slot => nodes[slot].operation).filter(operation => isMeaning(operation, 'matMul')).map(({attrs}) => attrs.rows);
}

/** The rows of a product before `between` and of one after it, when only the last token is read. */
const rowsAround = between => rowsIn(rewritten(listOf(graph => last(graph, dense(graph, between(graph, tokens(graph)))))));

describe('the rewrite to the rows that are read', () => {
  it('passes a norm, a softmax, a residual sum and the halves of a joined product', () => {
    const list = listOf(graph => {
      const x = tokens(graph, 3);
      const centred = apply(graph, 'Multiply', apply(graph, 'Sub', x, reduce(graph, x, 'mean', [2], true)), leaf(WIDTH));
      const both = dense(graph, softmax(graph, centred, 2), 2 * WIDTH);
      const gated = apply(graph, 'Multiply', ...[0, WIDTH].map(start => sliceAxis(graph, both, 2, start, WIDTH)));
      return last(graph, apply(graph, 'Add', x, dense(graph, gated)), 2);
    });
    expect(rowsIn(rewritten(list))).toEqual([6, 6, 6]);
  });

  it('stops at work that looks at other rows', () => {
    const lessMean = axes => (graph, x) => apply(graph, 'Sub', x, reduce(graph, x, 'mean', axes, true));
    const stops = {
      'a mean of the tokens': lessMean([1]),
      'a mean of everything': lessMean([0, 1, 2]),
      'a softmax over the tokens': (graph, x) => softmax(graph, x, 1),
      'a transpose': (graph, x) => reshape(transpose(graph, x, [0, 2, 1]), x.shape),
      'a shift': (graph, x) => sliceAxis(graph, x, 1, 1, TOKENS - 1),
      'a reversal': (graph, x) => slice(graph, x, [0, TOKENS - 1, 0], x.shape, [1, -1, 1]),
      'padding': (graph, x) => pad(graph, x, [[0, 0], [0, 0], [4, 0]]),
    };
    for (const [name, between] of Object.entries(stops)) expect(rowsAround(between)).withContext(name).toEqual([TOKENS, 1]);
  });

  it('stops at an op that checks its elements, or reads their indices', () => {
    const withScalars = (name, count) => (graph, x) => apply(graph, 'ToFloat',
        apply(graph, name, apply(graph, 'ToInt', x), ...Array.from({length: count}, () => scalar(graph, 1, 'int32'))));
    expect(rowsAround(withScalars('Add', 1))).toEqual([1, 1]);
    expect(rowsAround(withScalars('RandomWord', 1))).toEqual([TOKENS, 1]);
    const checked = withScalars('AssertColumn', 6);
    // In the loads of a product of one row, it would check only that row.
    expect(rowsAround(checked)).toEqual([TOKENS, TOKENS]);
    const inStore = listOf(graph => last(graph, apply(graph, 'Add', tokens(graph), checked(graph, leaf(1, TOKENS, WIDTH)))));
    expect(rowsIn(rewritten(inStore))).toEqual([TOKENS]);
    const withOtherReader = listOf(graph => {
      const x = checked(graph, tokens(graph));
      return [dense(graph, x), last(graph, dense(graph, x))];
    });
    expect(rowsIn(rewritten(withOtherReader)).sort((a, b) => a - b)).toEqual([1, TOKENS, TOKENS]);
  });

  it('keeps all rows of a value that is an output, a right operand, or read elsewhere at other rows', () => {
    const rowsWith = others => rowsIn(rewritten(listOf(graph => {
      const x = tokens(graph);
      return [last(graph, dense(graph, x)), others(graph, x)];
    })));
    expect(rowsWith((_, x) => x)).toEqual([TOKENS, 1]);
    expect(rowsWith((graph, x) => sliceAxis(graph, x, 1, 0, 1))).toEqual([TOKENS, 1]);
    expect(rowsAround((graph, x) => matMul(graph, x, x, false, true))).toEqual([TOKENS, 1, 1]);
  });

  it('leaves columns, batches of matrices and a transposed left operand alone', () => {
    const builds = [
      graph => sliceAxis(graph, tokens(graph), 2, 0, 1),
      graph => last(graph, matMul(graph, leaf(2, TOKENS, WIDTH), leaf(2, WIDTH, WIDTH))),
      graph => last(graph, matMul(graph, leaf(1, WIDTH, TOKENS), leaf(WIDTH, WIDTH), true)),
    ];
    for (const list of builds.map(listOf)) expect(rewritten(list)).toBe(list);
  });

  it('wants many rows, much work and most of it saved', () => {
    const builds = [
      graph => last(graph, dense(graph, leaf(1, 240, 4096), 4096)),
      graph => last(graph, dense(graph, leaf(1, TOKENS, 64), 64)),
      graph => last(graph, tokens(graph, 1, 4000), 3000),
    ];
    for (const list of builds.map(listOf)) expect(rewritten(list)).toBe(list);
  });

  it('lets no trimmed value be stored in 16 bits', () => {
    const list = listOf(graph => last(graph, dense(graph, softmax(graph, tokens(graph), 1))));
    const {nodes, roundable} = rewritten({...list, roundable: list.order});
    expect(roundable.map(slot => nodes[slot].size)).toEqual([TOKENS * WIDTH, TOKENS * WIDTH]);
  });

  it('follows symbols, and leaves no guard', () => {
    const scope = new Scope();
    const [batch, length, count] = [2, TOKENS, 2].map(value => new SizeSymbol(scope, value));
    const list = listOf(graph => last(graph, dense(graph, tokens(graph, batch, length)), count));
    scope.guards = new Guards();
    const trimmed = rewritten(list);
    expect(rowsIn(trimmed)).toEqual([4, 4]);
    [[batch, 5], [length, 9], [count, 3]].forEach(([symbol, value]) => symbol.set(value));
    expect([rowsIn(trimmed), scope.guards.hold]).toEqual([[15, 15], true]);
  });

  it('does not take sizes that are equal by chance for the same', () => {
    const scope = new Scope();
    const [length, count] = [TOKENS, TOKENS].map(value => new SizeSymbol(scope, value));
    const list = listOf(graph => {
      const half = slice(graph, tokens(graph, 1, length), [0, 0, 0], [1, count, WIDTH / 2]);
      return last(graph, dense(graph, half));
    });
    expect(rowsIn(rewritten(list))).toEqual([TOKENS, 1]);
  });

  it('leaves a first plan as it is, which then suits only sizes that would gain little', () => {
    const length = new SizeSymbol(new Scope(), TOKENS);
    const list = listOf(graph => last(graph, tokens(graph, 1, length)));
    expect(rewritten(list, true)).toBe(list);
    expect(length.scope.preferences.hold).toBeFalse();
    length.set(40);
    expect(length.scope.preferences.hold).toBeTrue();
  });

  it('holds nothing against a first plan that was made at a small size', () => {
    const length = new SizeSymbol(new Scope(), 40);
    rewritten(listOf(graph => last(graph, tokens(graph, 1, length))), true);
    length.set(TOKENS);
    expect(length.scope.preferences.hold).toBeTrue();
  });
});
