describe('in a worker whose Content-Security-Policy allows nothing', () => {
  const values = [1, 4, 9, 2];
  let worker;
  beforeAll(() => worker = new Worker('/base/build/test/worker.js'));
  afterAll(() => worker.terminate());

  async function start(platform, flags) {
    const answer = new Promise((resolve, reject) => Object.assign(worker, {onmessage: resolve, onerror: reject}));
    worker.postMessage({platform, flags});
    return (await answer).data;
  }

  // These come first, because a device that has been opened is kept.
  for (const [platform, advice] of [
    ['missing', /navigator.gpu is missing. Use a browser/],
    ['noAdapter', /no adapter. Check that/],
    ['refused', /refused a device \(no more devices\).*WEBGPU_CUSTOM_DEFAULT_LIMITS/],
    ['bornLost', /no working device.*Try again/],
  ]) {
    it(`setBackend resolves false with advice, and the next backend takes over: ${platform}`, async () => {
      expect(await start(platform)).toEqual(
          {started: false, backend: 'cpu', values, warnings: jasmine.stringMatching(advice), allowsEval: false});
    });
  }

  it('asks a second time for an adapter, which Chromium may lack at first', async () => {
    expect(await start('startingUp')).toEqual(jasmine.objectContaining({started: true, values, warnings: ''}));
  });

  for (const flags of [{}, {WEBGPU_CUSTOM_DEFAULT_LIMITS: true}]) {
    it(`the backend starts, and dataSync and capture work, with the flags ${JSON.stringify(flags)}`, async () => {
      expect(await start('real', flags)).toEqual({started: true, backend: 'webgpu-custom', values, warnings: '', allowsEval: false});
    });
  }
});
