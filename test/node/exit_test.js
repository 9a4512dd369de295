import {execFileSync} from 'node:child_process';

describe('a Node script', () => {
  let script;
  const node = (...args) => execFileSync(process.execPath, args, {encoding: 'utf8', stdio: 'pipe', timeout: 120000}).trim();
  const lastLine = scenario => node(script, scenario).split('\n').at(-1);
  beforeAll(() => script = node('scripts/run.js', 'test/support/exiting.js', '--no-run'));

  it('exits by itself, without waiting for the pool to shrink', () => expect(lastLine('byItself')).toBe('true'));
  it('exits by itself, without starting the compiles that nobody waits for', () => expect(lastLine('withCompilesQueued')).toBe('true'));
  it('that calls process.exit waits for the GPU', () => expect(lastLine('whileWorking')).toBe('true'));
  it('that calls process.exit waits for compiles', () => expect(lastLine('whileCompiling')).toBe('true'));
});
