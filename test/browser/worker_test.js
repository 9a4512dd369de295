describe('in a worker', () => {
  it('the backend starts, and dataSync works', async () => {
    const worker = new Worker('/base/build/test/worker.js');
    const answer = new Promise((resolve, reject) => Object.assign(worker, {onmessage: resolve, onerror: reject}));
    worker.postMessage([1, -2, 3]);
    expect((await answer).data).toEqual({backend: 'webgpu-custom', squares: new Float32Array([1, 4, 9])});
    worker.terminate();
  });
});
