/** node examples/video/build.js: bundles the page's script against the source. */
import {bundle} from '../../scripts/bundle.js';

await bundle('import \'./examples/video/main.js\';', 'video.js', 'browser');
console.log(`Open ${new URL('index.html', import.meta.url)} in a browser with WebGPU.`);
