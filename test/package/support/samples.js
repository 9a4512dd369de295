/** Finds the code samples of the manual, and turns them into modules. docs/development.md has the conventions. */
import {readdirSync, readFileSync} from 'node:fs';
import {join} from 'node:path';
import ts from 'typescript';
import {ROOT} from '../../../scripts/bundle.js';

const STATED_VALUE = /^;? *\/\/ (?:[\w ]+: )?((?:[[{'\d]|-\d|(?:true|false|null|NaN|-?Infinity)\b).*)/;

export function manualPages() {
  return ['README.md', ...readdirSync(join(ROOT, 'docs')).filter(name => name.endsWith('.md')).map(name => `docs/${name}`)];
}

/** The page's code blocks in a language, each as {place, code}. */
export function codeBlocks(page, language) {
  const text = readFileSync(join(ROOT, page), 'utf8');
  return [...text.matchAll(new RegExp(`^ *\`\`\`(?:${language})\\b.*\\n([^]*?)^ *\`\`\``, 'gm'))].map(({1: code, index}) =>
    ({place: `${page}:${text.slice(0, index).split('\n').length}`, code}));
}

/** Without the words that may follow the values, after a comma. */
function valuesIn(comment) {
  for (const parts = comment.split(', '); parts.length > 0; parts.pop()) {
    try {
      new Function(`return [${parts.join(', ')}];`)();
      return parts.join(', ');
    } catch {
      // Its last part is words.
    }
  }
  throw new Error(`The comment "${comment}" starts like a value, but is none.`);
}

/** Each statement that states its value in a comment, with the code that checks it in its place. */
function checksIn(file, node = file) {
  const isStatement = ts.isExpressionStatement(node) || ts.isVariableStatement(node);
  const [, comment] = isStatement && STATED_VALUE.exec(file.text.slice(node.end)) || [];
  if (comment === undefined) return node.getChildren(file).flatMap(child => checksIn(file, child));
  const {expression, declarationList} = node;
  const isLog = expression?.expression?.getText(file) === 'console.log';
  const values = (isLog ? expression.arguments : [expression ?? declarationList.declarations[0].name]).map(each => each.getText(file));
  const check = `expectStated([${values}], [${valuesIn(comment)}], ${JSON.stringify(node.getText(file))});`;
  return [{start: expression === undefined ? node.end : node.getStart(file), end: node.end, check}];
}

function declaredNames(node) {
  if (node === undefined || ts.isIdentifier(node)) return node === undefined ? [] : [node.text];
  const parts = node.declarationList?.declarations ?? node.elements ?? [node.name, node.importClause, node.namedBindings];
  return parts.flatMap(declaredNames);
}

function moduleOf(code) {
  const file = ts.createSourceFile('sample.js', code, ts.ScriptTarget.Latest);
  const checks = checksIn(file);
  const checked = checks.reduceRight((text, {start, end, check}) => text.slice(0, start) + check + text.slice(end), code);
  const names = file.statements.flatMap(declaredNames);
  return {source: `${checked}\nexport const declared = {${names.map(name => `${name}: () => ${name}`)}};\n`, checkCount: checks.length};
}

/** The page's JavaScript samples. One that does not import the package runs where the one before it did. */
export function samplesOf(page) {
  let platform = 'browser';
  return codeBlocks(page, 'js|javascript|mjs').map(({place, code}) => {
    const imports = ts.preProcessFile(code).importedFiles.map(({fileName}) => fileName);
    if (imports.some(name => /^(node:|tfjs-backend-webgpu-custom\/node)/.test(name))) platform = 'node';
    else if (imports.includes('tfjs-backend-webgpu-custom')) platform = 'browser';
    return {place, code, platform, startsBackend: /\btf\.(setBackend|ready)\(/.test(code), ...moduleOf(code)};
  });
}
