import {execFileSync} from 'node:child_process';

const SUM = -1999000;

describe('in a fresh process', () => {
  let script;
  const node = (...args) => execFileSync(process.execPath, args, {encoding: 'utf8', stdio: 'pipe', timeout: 120000}).trim();
  const findings = scenario => JSON.parse(node(script, scenario).split('\n').at(-1));
  beforeAll(() => script = node('scripts/run.js', 'test/support/drop_in.js', '--no-run'));

  it('the backend takes the name webgpu and stock\'s flags, whichever package loads first', () => {
    const [stockFirst, stockLast] = ['stockFirst', 'stockLast'].map(findings);
    expect(stockFirst).toEqual(
        {name: 'webgpu', isOurs: true, sum: SUM, threshold: 7, flags: jasmine.objectContaining({WEBGPU_PRINT_SHADER: ''})});
    expect(stockLast).toEqual(stockFirst);
  });

  it('the backend runs within the limits of a device from another Dawn instance, and reads it synchronously', () => {
    expect(findings('ownDevice')).toEqual(
        {sums: [SUM, -49, SUM, -49, SUM, -49], maxBindings: 8, subgroups: null, isSameDevice: true, mapState: 'mapped'});
  });

  it('the adapter is asked for with the low-power flag, or with adapterOptions', () => {
    expect(findings('adapterOptions')).toEqual(
        [{powerPreference: 'low-power'}, {powerPreference: 'high-performance', forceFallbackAdapter: true}]);
  });
});
