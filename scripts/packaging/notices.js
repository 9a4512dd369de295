/** The licence notices of the third-party code in the bundles. */
import {readFileSync} from 'node:fs';

const PACKAGE_FOLDER = /^.*node_modules[\\/](@[^\\/]+[\\/])?[^\\/]+/;

/** onnxruntime-common's files name this licence, and its package has no text of it. */
const MIT = `== The MIT licence ==

Permission is hereby granted, free of charge, to any person obtaining a copy of this software and associated documentation files (the
"Software"), to deal in the Software without restriction, including without limitation the rights to use, copy, modify, merge, publish,
distribute, sublicense, and/or sell copies of the Software, and to permit persons to whom the Software is furnished to do so, subject to the
following conditions:

The above copyright notice and this permission notice shall be included in all copies or substantial portions of the Software.

THE SOFTWARE IS PROVIDED "AS IS", WITHOUT WARRANTY OF ANY KIND, EXPRESS OR IMPLIED, INCLUDING BUT NOT LIMITED TO THE WARRANTIES OF
MERCHANTABILITY, FITNESS FOR A PARTICULAR PURPOSE AND NONINFRINGEMENT. IN NO EVENT SHALL THE AUTHORS OR COPYRIGHT HOLDERS BE LIABLE FOR ANY
CLAIM, DAMAGES OR OTHER LIABILITY, WHETHER IN AN ACTION OF CONTRACT, TORT OR OTHERWISE, ARISING FROM, OUT OF OR IN CONNECTION WITH THE
SOFTWARE OR THE USE OR OTHER DEALINGS IN THE SOFTWARE.`;

function packageOf(path) {
  const {name, version, license} = JSON.parse(readFileSync(`${PACKAGE_FOLDER.exec(path)[0]}/package.json`, 'utf8'));
  return `${name} ${version}, licence ${license}`;
}

function noticeOf(path) {
  const [header] = /^(\/\*[^]*?\*\/|(\/\/.*\n\n?)+)?/.exec(readFileSync(path, 'utf8'));
  return /Copyright|SPDX/.test(header) ? header.trim() : '';
}

/** A path that starts with a null is the bundler's empty module for a file that browsers skip. */
const thirdParty = modules => modules.filter(path => PACKAGE_FOLDER.test(path) && !path.startsWith('\0'));

/** A comment for the top of a bundle, which minifiers keep. */
export function banner(modules) {
  const packages = [...new Set(thirdParty(modules).map(packageOf))];
  const holders = thirdParty(modules).flatMap(path => /Copyright (?:[\d-]+|\(c\)) (\w+(?: [A-Z][a-z]+)?)/.exec(noticeOf(path))?.[1] ?? []);
  const credit = packages.length === 0 ? '' : ` Has code of ${packages.join('; ')}. Copyright ${[...new Set(holders)].join(', ')}.` +
      ' See THIRD_PARTY_NOTICES.txt in the package.';
  return `/*! tfjs-backend-webgpu-custom, licence Apache-2.0.${credit} */`;
}

/** Each distinct notice of each package, whole. */
export function noticesFile(modules) {
  const notices = new Map();
  for (const path of thirdParty(modules)) notices.set(packageOf(path), (notices.get(packageOf(path)) ?? new Set()).add(noticeOf(path)));
  const sections = [...notices].map(([name, texts]) => [`== ${name} ==`, ...texts].filter(Boolean).join('\n\n'));
  return `The bundles have code of these packages. ../LICENSE is the text of Apache-2.0.\n\n${[...sections, MIT].join('\n\n')}\n`;
}
