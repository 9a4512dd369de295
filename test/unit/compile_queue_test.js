import {CompileQueue} from '../../src/runtime/execute/compile_queue';

const nextTask = () => new Promise(resolve => setTimeout(resolve));

function compiles(count) {
  const finishers = [];
  return {finishers, starts: Array.from({length: count}, () => () => new Promise(resolve => finishers.push(resolve)))};
}

describe('the compile queue', () => {
  it('starts a few at a time, each once, and another as one ends', async () => {
    const [queue, {starts, finishers}] = [new CompileQueue(), compiles(1000)];
    for (const start of [...starts, ...starts]) queue.add(start);
    await nextTask();
    const atOnce = finishers.length;
    expect(atOnce >= 2 && atOnce < 1000).toBe(true);
    finishers[0]();
    await nextTask();
    expect(finishers.length).toBe(atOnce + 1);
    for (const finish of finishers) await Promise.resolve(finish()).then(() => null);
    await nextTask();
    expect([finishers.length, queue.hasRunning]).toEqual([1000, false]);
  });

  it('starts none while somebody waits for another, even one that was asked for later in the same call', async () => {
    const [queue, {starts, finishers}] = [new CompileQueue(), compiles(1)];
    let finish;
    queue.add(starts[0]);
    queue.noteAwaited(new Promise(resolve => finish = resolve));
    await nextTask();
    expect(finishers.length).toBe(0);
    finish();
    await nextTask();
    expect(finishers.length).toBe(1);
  });
});
