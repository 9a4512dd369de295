import {BASELINE_PROFILE} from '../../src/device_profile';
import {Graph} from '../../src/graph/graph';
import {operand} from '../../src/graph/operand';
import {Snapshot} from '../../src/graph/snapshot';
import {memoize} from '../../src/memoize';
import {Value} from '../../src/graph/value';
import {apply} from '../../src/ops/elementwise';
import {BindGroupCache} from '../../src/runtime/execute/bind_group_cache';
import {PipelineCache} from '../../src/runtime/execute/pipeline_cache';
import {Choices} from '../../src/tuning/choices';

/** `find(key)` must keep `cap` results, and forget the first once there are more. */
function expectCap(cap, find) {
  const first = find(0);
  const second = find(1);
  for (let key = 2; key < cap; key++) find(key);
  expect(find(1)).toBe(second);
  const newest = find(cap);
  expect(find(cap)).toBe(newest);
  expect(find(0)).not.toBe(first);
}

describe('the cap', () => {
  it('on pipelines is 4,096', () => {
    const cache = PipelineCache.of({});
    cache.layoutFor = () => ({});
    expectCap(4096, key => cache.pipelineFor({code: `${key}`, slots: [0], readCount: 0, assertions: []}));
  });

  it('on bind groups is 16,384', () => {
    const cache = new BindGroupCache({}, {});
    const [layout, step] = [{id: 0}, {slots: [0], uniformBytes: 256}];
    const buffers = Array.from({length: 16385}, (_, id) => [{id}]);
    expectCap(16384, key => cache.find(layout, step, buffers[key]));
  });

  it('on a table of shapes is 16,384', () => expectCap(16384, memoize(key => ({key}))));

  it('on plans is 16,384 dispatches', () => {
    const graph = new Graph({profile: BASELINE_PROFILE, choices: new Choices(), canRun: () => true, countUncompiled: () => 0});
    const {plans} = graph;
    const {compile} = plans.compiler;
    // Planning so many for real would take seconds.
    spyOn(plans.compiler, 'compile').and.callFake((...args) => {
      const compiled = compile.apply(plans.compiler, args);
      compiled.plan.steps.length = 1024;
      return compiled;
    });
    expectCap(16, key => plans.planFor(new Snapshot([apply(graph, 'Neg', operand(new Value(key + 2, 'float32'), [key + 2])).value], true)));
  });
});
