/** The self-test's results in words. A check with no `status` was not reached. */
const STATUSES = ['failed', 'passed', 'not run'];
const LONGEST_DETAIL = 500;

const statusOf = check => check.status ?? 'not run';

export function tally(checks) {
  const counts = STATUSES.map(status => [status, checks.filter(check => statusOf(check) === status).length]);
  return counts.filter(([, count]) => count > 0).map(([status, count]) => `${count} ${status}`).join(', ');
}

/** A group's line, and one for each check that did not pass, unless all were left out for one reason. */
function groupLines({name, checks}) {
  const detailOf = ({detail = 'the test was stopped'}) => detail.replace(/\s+/g, ' ').slice(0, LONGEST_DETAIL);
  if (checks.every(check => statusOf(check) === 'not run' && check.detail === checks[0].detail)) {
    return [`${name}: not run (${detailOf(checks[0])})`];
  }
  const notable = checks.filter(({status}) => status === 'failed' || status === 'not run');
  return [`${name}: ${tally(checks)}`, ...notable.map(check => `  ${check.status.toUpperCase()} ${check.name}: ${detailOf(check)}`)];
}

export function formatSelfTest({versions, adapter, groups, seconds, isComplete}) {
  return [
    `Self-test of tfjs-backend-webgpu-custom ${versions.backend}, on TF.js ${versions.tfjs}`,
    `Result: ${tally(groups.flatMap(group => group.checks))}, ${isComplete ? 'in' : 'stopped after'} ${seconds.toFixed(1)} s`,
    '',
    ...groups.flatMap(groupLines),
    '',
    `Browser: ${navigator.userAgent}`,
    `Adapter: ${adapter.name ?? `none. ${adapter.missing}`}${adapter.isSoftware ? ' (software)' : ''}`,
    ...adapter.name === undefined ? [] : [
      `WebGL renderer: ${adapter.webgl?.name ?? 'none'}`,
      `Features: ${adapter.features.join(', ')}`,
      `WGSL features: ${[...navigator.gpu.wgslLanguageFeatures ?? []].sort().join(', ')}`,
      `Limits: ${Object.entries(adapter.limits).map(entry => entry.join(' ')).join(', ')}`,
    ],
  ].join('\n');
}
