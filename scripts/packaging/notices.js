/** The licence notices of the third-party code in the bundles. */
import {readFileSync} from 'node:fs';

const PACKAGE_FOLDER = /^.*node_modules[\\/](@[^\\/]+[\\/])?[^\\/]+/;

function packageOf(path) {
  const {name, version, license} = JSON.parse(readFileSync(`${PACKAGE_FOLDER.exec(path)[0]}/package.json`, 'utf8'));
  return `${name} ${version}, licence ${license}`;
}

function noticeOf(path) {
  const [header] = /^(\/\*[^]*?\*\/|(\/\/.*\n\n?)+)?/.exec(readFileSync(path, 'utf8'));
  return /Copyright|SPDX/.test(header) ? header.trim() : '';
}

const thirdParty = modules => modules.filter(path => PACKAGE_FOLDER.test(path));

/** A comment for the top of a bundle, which minifiers keep. */
export function banner(modules) {
  const packages = [...new Set(thirdParty(modules).map(packageOf))];
  const holders = thirdParty(modules).flatMap(path => /Copyright [\d-]+ (\w+)/.exec(noticeOf(path))?.[1] ?? []);
  const credit = packages.length === 0 ? '' : ` Has code of ${packages.join('; ')}. Copyright ${[...new Set(holders)].join(', ')}.` +
      ' See THIRD_PARTY_NOTICES.txt in the package.';
  return `/*! tfjs-backend-webgpu-custom, licence Apache-2.0.${credit} */`;
}

/** Each distinct notice of each package, whole. */
export function noticesFile(modules) {
  const notices = new Map();
  for (const path of thirdParty(modules)) notices.set(packageOf(path), (notices.get(packageOf(path)) ?? new Set()).add(noticeOf(path)));
  const sections = [...notices].map(([name, texts]) => [`== ${name} ==`, ...texts].filter(Boolean).join('\n\n'));
  return `The bundles have code of these packages. ../LICENSE is the text of Apache-2.0.\n\n${sections.join('\n\n')}\n`;
}
