/** node examples/video/build.js: bundles the page's script. In a checkout, run `npm run build` first. */
import {fileURLToPath} from 'node:url';
import {build} from 'esbuild';

const absWorkingDir = fileURLToPath(new URL('.', import.meta.url));
await build({absWorkingDir, entryPoints: ['main.js'], outfile: 'build/video.js', bundle: true});
console.log(`Open ${new URL('index.html', import.meta.url)} in a browser with WebGPU.`);
