import {Chores} from '../../src/chores';

describe('a chore for idle time', () => {
  let now, isAwaited, chores;
  const pass = ms => {
    for (let i = 0; i < ms; i++) {
      now++;
      jasmine.clock().tick(1);
    }
  };
  /** Whether one that is added at a call is done so long after it. */
  const isDoneAfter = ms => {
    const chore = jasmine.createSpy();
    chores.noteCall();
    chores.add({}, 'when idle', chore);
    pass(ms);
    chores.clear();
    return chore.calls.any();
  };

  beforeEach(() => {
    jasmine.clock().install();
    [now, isAwaited] = [0, false];
    spyOn(performance, 'now').and.callFake(() => now);
    chores = new Chores(chore => chore(), () => isAwaited);
    chores.timing(() => now += 100);
  });
  afterEach(() => jasmine.clock().uninstall());

  it('starts soon after a call whose result has come', () => {
    expect([isDoneAfter(10), isDoneAfter(60)]).toEqual([false, true]);
  });

  it('starts during a wait for the GPU only once that is three times as long as such work', () => {
    isAwaited = true;
    expect([isDoneAfter(290), isDoneAfter(330)]).toEqual([false, true]);
    chores.add({}, 'next', () => now += 200);
    pass(1);
    expect([isDoneAfter(590), isDoneAfter(630)]).toEqual([false, true]);
  });
});
