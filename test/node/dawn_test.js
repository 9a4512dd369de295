import {execFileSync, spawnSync} from 'node:child_process';
import {copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync} from 'node:fs';
import {tmpdir} from 'node:os';
import {join} from 'node:path';

const node = (...args) => execFileSync(process.execPath, args, {encoding: 'utf8', stdio: 'pipe', timeout: 240000}).trim();

describe('over Dawn,', () => {
  let script;
  const findings = scenario => JSON.parse(node('--expose-gc', '--max-semi-space-size=1', script, scenario).split('\n').at(-1));
  beforeAll(() => script = node('scripts/run.js', 'test/support/blocking_reads.js', '--no-run'));

  // Dawn's own objects take about 5 KB a read, and paced polls on a busy machine 9 KB more. Polling without pause takes 50 KB or more.
  it('reads that never yield hold little more than their commands', () => expect(findings('loop').bytesPerRead).toBeLessThan(25000));

  it('very many reads in one turn of the event loop get one warning', () => {
    expect(findings('manyReads')).toEqual({counts: [0, 0, 1, 1], warning: jasmine.stringMatching(/await tensor\.data\(\)/)});
  });

  it('a long read polls a few hundred times a second', () => {
    const {polls, bytes} = findings('longRead');
    expect(bytes).toBe(4);
    expect(polls).toBeLessThan(1000);
  });

  it('a missing package is told apart from a binary that does not load', () => {
    const folder = mkdtempSync(join(tmpdir(), 'dawn-'));
    const warnings = () => spawnSync(process.execPath, ['main.cjs', 'loop'], {cwd: folder, encoding: 'utf8'}).stderr;
    try {
      copyFileSync(script, join(folder, 'main.cjs'));
      expect(warnings()).toMatch(/npm install webgpu/);
      mkdirSync(join(folder, 'node_modules/webgpu'), {recursive: true});
      writeFileSync(join(folder, 'node_modules/webgpu/index.js'), 'require("./dawn.node");');
      writeFileSync(join(folder, 'node_modules/webgpu/dawn.node'), 'not a library');
      const text = warnings();
      expect(text).toMatch(/is installed, but Dawn's binary did not load\. It needs .* the cause was: [^]*dawn\.node/);
      expect(text).not.toMatch(/npm install/);
    } finally {
      rmSync(folder, {recursive: true});
    }
  });
});
