import {hurry} from '../../src/runtime/hurry';

describe('hurry', () => {
  /** `onTrip` gets the number of each round trip. */
  function fakeDevice(onTrip = () => {}) {
    const device = {
      trips: 0, open: 0, pushErrorScope: () => device.open++, popErrorScope: async () => [device.open--, onTrip(++device.trips)],
    };
    return device;
  }
  const never = () => new Promise(() => {});

  it('stops when the wait is over, and leaves no scope open', async () => {
    let fail;
    const device = fakeDevice(trip => trip === 3 && fail(new Error('lost')));
    await hurry(device, new Promise((_, reject) => fail = reject));
    expect([device.trips, device.open]).toEqual([3, 0]);
  });

  it('is bounded where the answers come at once, however many reads wait', async () => {
    const device = fakeDevice();
    await Promise.all(Array.from({length: 10}, () => hurry(device, never())));
    expect(device.trips).toBe(9 + 64);
  });
});
