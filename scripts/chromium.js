/** Finds an installed Chromium or Chrome. */
import {existsSync} from 'node:fs';
import {delimiter, join} from 'node:path';

const COMMANDS = ['chromium', 'chromium-browser', 'google-chrome', 'google-chrome-stable'];
const APPLICATIONS = [
  '/Applications/Google Chrome.app/Contents/MacOS/Google Chrome',
  '/Applications/Chromium.app/Contents/MacOS/Chromium',
  'C:\\Program Files\\Google\\Chrome\\Application\\chrome.exe',
];

export function findChromium() {
  const onPath = (process.env.PATH ?? '').split(delimiter).flatMap(folder => COMMANDS.map(name => join(folder, name)));
  return [process.env.CHROME_BIN ?? '', ...onPath, ...APPLICATIONS].find(path => existsSync(path));
}
