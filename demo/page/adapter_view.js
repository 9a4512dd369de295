import {hasWebGpu, softwareWarning} from './adapter.js';
import {byId, element} from './dom.js';
import {counted, formatBytes} from './format.js';

/** Those that the backend uses. */
const NOTABLE_FEATURES = ['subgroups', 'shader-f16', 'timestamp-query'];

function webGpuDetails({features, largestBindingBytes}) {
  const chip = name => features.includes(name) ?
    element('li', {className: 'has'}, `✓ ${name}`) : element('li', {}, `no ${name}`);
  return [
    element('ul', {className: 'chips'}, NOTABLE_FEATURES.map(chip), element('li', {}, `tensors to ${formatBytes(largestBindingBytes)}`)),
    element('details', {}, element('summary', {}, counted(features.length, 'feature')), element('p', {}, features.join(', '))),
  ];
}

export function showAdapter(adapter) {
  byId('adapter-name').textContent = adapter.name ?? 'No WebGPU';
  byId('adapter-details').append(
      ...hasWebGpu(adapter) ? webGpuDetails(adapter) : [], element('p', {}, `WebGL: ${adapter.webgl?.name ?? 'none'}`));
  const rest = adapter.webgl === null ? 'There is no WebGL 2 either, so nothing can run.' : 'Only WebGL can run.';
  const warning = softwareWarning(adapter);
  if (!hasWebGpu(adapter)) byId('notice').append(element('strong', {}, 'WebGPU is not available. '), `${adapter.missing} ${rest} `);
  if (warning !== undefined) byId('notice').append(warning, ' Large rows take minutes.');
}
