import {execFileSync, spawnSync} from 'node:child_process';

describe('a short soak', () => {
  it('gives right results in flat memory', () => {
    const script = execFileSync(process.execPath, ['scripts/run.js', 'bench/soak.js', '--no-run'], {encoding: 'utf8'}).trim();
    const counts = ['--shapes', '2', '--frames', '48', '--steps', '48', '--onnx-shapes', '1', '--new-shapes', '2'];
    const options = [...counts, '--seconds', '3000', '--ignore-time'];
    const {status, stdout, stderr} =
        spawnSync(process.execPath, ['--import', './test/support/calm_polling.js', script, ...options], {encoding: 'utf8'});
    expect(stdout.split('\n').filter(line => line.includes('results right'))).withContext(stdout + stderr).toEqual([
      'training: results right, flat', 'inference: results right, flat', 'new ONNX shapes: results right, too short to judge',
      'new shapes: results right, too short to judge',
    ]);
    expect(status).toBe(0);
  });
});
