import {Hurrier} from '../../src/runtime/device/hurry';

describe('a Hurrier', () => {
  beforeEach(() => jasmine.clock().install());
  afterEach(() => jasmine.clock().uninstall());

  /** `onTrip` gets the number of each round trip. */
  function fakeDevice(onTrip = () => {}) {
    const device = {
      trips: 0, open: 0, submits: 0, queue: {submit: () => device.submits++},
      pushErrorScope: () => device.open++, popErrorScope: async () => [device.open--, onTrip(++device.trips)],
    };
    return device;
  }
  const never = () => new Promise(() => {});

  async function pass(ms) {
    for (let tick = 0; tick <= ms; tick++) {
      if (tick > 0) jasmine.clock().tick(1);
      for (let turn = 0; turn < 500; turn++) await null;
    }
  }

  for (const needsSubmits of [false, true]) {
    it(`stops when the wait is over, and leaves no scope open, ${needsSubmits ? 'with' : 'without'} submits`, async () => {
      let fail;
      const device = fakeDevice(trip => trip === 3 && fail(new Error('lost')));
      new Hurrier(device, needsSubmits).add(new Promise((_, reject) => fail = reject));
      await pass(10);
      expect([device.trips, device.open, device.submits]).toEqual([3, 0, needsSubmits ? 3 : 0]);
    });
  }

  it('is bounded where the answers come at once, however many reads wait', async () => {
    const device = fakeDevice();
    const hurrier = new Hurrier(device, false);
    for (let i = 0; i < 10; i++) hurrier.add(never());
    await pass(10);
    expect(device.trips).toBe(1 + 64);
  });

  it('goes on submitting for a long wait, with pauses, after a later wait has ended', async () => {
    const device = fakeDevice();
    const hurrier = new Hurrier(device, true);
    let finish;
    hurrier.add(new Promise(resolve => finish = resolve));
    hurrier.add(Promise.resolve());
    await pass(100);
    expect(device.submits).toBe(1 + 64 + 50);
    finish();
    await pass(100);
    expect(device.submits).toBe(1 + 64 + 50);
  });

  it('does not let a new wait sit out a pause', async () => {
    const device = fakeDevice();
    const hurrier = new Hurrier(device, true);
    for (const trips of [64, 128]) {
      hurrier.add(never());
      await pass(0);
      expect(device.trips).toBe(trips);
    }
  });

  it('asks without awaiting answers only after a short wait, and only for 4 ms', async () => {
    let now = 0;
    spyOn(performance, 'now').and.callFake(() => now);
    const device = fakeDevice();
    let tasks = 0;
    const hurrier = new Hurrier(device, false, async () => now += (tasks++, 1 / 32));
    hurrier.add(Promise.resolve());
    await pass(0);
    expect(tasks).toBe(0);
    device.trips = 0;
    let finish;
    hurrier.add(new Promise(resolve => finish = resolve));
    await pass(10);
    expect([now, device.trips, device.open]).toEqual([4, 128 / 2 + 63, 0]);
    finish();
    await pass(0);
    hurrier.add(never());
    await pass(10);
    expect(tasks).toBe(128);
  });

  it('gives up on a device that does not answer', async () => {
    const device = fakeDevice(() => {
      throw new Error('gone');
    });
    new Hurrier(device, true).add(never());
    await pass(10);
    expect(device.trips).toBe(1);
  });
});
