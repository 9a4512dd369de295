/** npm run demo: builds the benchmark page and serves it. */
import {join} from 'node:path';
import {parseArgs} from 'node:util';
import {ROOT} from './bundle.js';
import {buildSite, serveFolder} from './demo_site.js';

const FOLDER = join(ROOT, 'build/demo');
const USAGE = `npm run demo -- [--port N] [--no-serve]
  --port      by default the first free one from 8000
  --no-serve  only build the static files, in build/demo`;

async function main() {
  const {values} = parseArgs({options: {'port': {type: 'string'}, 'no-serve': {type: 'boolean'}, 'help': {type: 'boolean'}}});
  if (values.help) return console.log(USAGE);
  const port = values.port === undefined ? undefined : Number(values.port);
  if (port !== undefined && !(Number.isInteger(port) && port > 0 && port < 65536)) {
    throw new Error(`--port takes a number from 1 to 65535, not ${values.port}.`);
  }
  await buildSite(FOLDER);
  if (values['no-serve']) return console.log(`The page is in ${FOLDER}`);
  console.log(`The benchmark page is at ${(await serveFolder(FOLDER, port)).url} until you press Ctrl+C.`);
}

main().catch(error => {
  console.error(error.code?.startsWith('ERR_PARSE_ARGS') ? `${error.message}\n${USAGE}` : error.message);
  process.exit(2);
});
