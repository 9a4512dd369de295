/** The package's types: the declarations that the entry points' exports lead to, and none of the inner ones beside them. */
import {readdirSync, readFileSync} from 'node:fs';
import {join, posix} from 'node:path';
import ts from 'typescript';
import {ROOT} from '../bundle.js';

export const BUNDLERS = ['vite', 'webpack', 'esbuild', 'rollup'];
const TYPED_ENTRIES = ['index', 'node', 'onnx/index', 'ort/index', 'ort/plugin_runtime', ...BUNDLERS.map(name => `plugin/${name}`)];
/** Its code is in the bundles, so its types go with them. */
const BUNDLED = 'onnxruntime-common';
/** `export *` leaves a default export out. */
const DEFAULT_EXPORTS = {'ort/index': 'export * as default from \'./api.js\';\n'};
const EVERY_EXPORT = '*';

/** The names that a declaration's types mention. */
function namesIn(node, names = []) {
  if (ts.isImportTypeNode(node)) throw new Error(`An export has the inferred type ${node.getText()}. Annotate it.`);
  if (ts.isIdentifier(node) && node.parent.name !== node) names.push(node.text);
  ts.forEachChild(node, child => void namesIn(child, names));
  return names;
}

/** A statement as parts that can be kept one by one. Each gives a `name`, and `needs` names `from` a module or its own. */
function partsOf(statement) {
  const from = statement.moduleSpecifier?.text;
  const isExport = ts.isExportDeclaration(statement);
  const specifiers = (statement.importClause?.namedBindings ?? statement.exportClause)?.elements;
  if (specifiers !== undefined) {
    const keyword = `${isExport ? 'export' : 'import'}${(statement.importClause ?? statement).isTypeOnly ? ' type' : ''}`;
    return specifiers.map(each => ({
      name: each.name.text, isExport, from, needs: () => [(each.propertyName ?? each.name).text],
      text: `\n${keyword} {${each.getText()}}${from === undefined ? '' : ` from '${from}'`};`,
    }));
  }
  const text = statement.getFullText();
  const namespace = statement.importClause?.namedBindings?.name.text;
  if (from !== undefined) return [{name: namespace, isExport, from, needs: () => [EVERY_EXPORT], text}];
  const {name} = statement.declarationList?.declarations[0] ?? statement;
  // `declare module 'name'` adds to that module's exports.
  const isExported = statement.modifiers?.[0].kind === ts.SyntaxKind.ExportKeyword || ts.isStringLiteral(name);
  return [{name: name.text, isExport: isExported, needs: () => namesIn(statement), text}];
}

function declarationsOf(program, module) {
  let text;
  const {diagnostics: [error]} = program.emit(program.getSourceFile(join(ROOT, 'src', `${module}.ts`)), (_, emitted) => text = emitted);
  if (error !== undefined) throw new Error(`src/${module}.ts: ${ts.flattenDiagnosticMessageText(error.messageText, '\n')}`);
  return ts.createSourceFile(module, text, ts.ScriptTarget.Latest, true).statements.flatMap(partsOf);
}

function bundledDeclarations() {
  const folder = join(ROOT, 'node_modules', BUNDLED, 'dist/cjs');
  return readdirSync(folder).filter(name => name.endsWith('.d.ts'))
      .map(name => [`ort/${BUNDLED}/${name}`, readFileSync(join(folder, name), 'utf8').replace(/^\/\/# sourceMappingURL.*/m, '')]);
}

/** Returns the files' texts by their paths in dist/types. */
export function declarationFiles(program) {
  const modules = new Map();
  const kept = new Set();
  const keep = (module, name) => {
    if (!modules.has(module)) modules.set(module, declarationsOf(program, module));
    for (const part of modules.get(module)) {
      if (kept.has(part) || !(name === EVERY_EXPORT ? part.isExport : part.name === name)) continue;
      kept.add(part);
      const {from = `./${posix.basename(module)}`} = part;
      if (from.startsWith('.')) part.needs().forEach(needed => keep(posix.join(posix.dirname(module), from), needed));
      else if (!['@tensorflow/tfjs-core', BUNDLED].includes(from)) throw new Error(`${module}'s types need ${from}, which users lack.`);
    }
  };
  for (const entry of TYPED_ENTRIES) keep(entry, EVERY_EXPORT);
  const textOf = parts => `${parts.filter(part => kept.has(part)).map(({text}) => text).join('').trim()}\nexport {};\n`;
  return Object.fromEntries([
    ...[...modules].map(([module, parts]) => [`${module}.d.ts`, textOf(parts).replaceAll(`'${BUNDLED}'`, `'./${BUNDLED}/index'`)]),
    ...bundledDeclarations(),
    // `import` and `require` get the same declarations, so a class is one type to both. As CommonJS they need no extensions.
    ['package.json', '{"type": "commonjs"}\n'],
    ...TYPED_ENTRIES.map(entry => [`${entry}.d.mts`, `export * from './${posix.basename(entry)}.js';\n${DEFAULT_EXPORTS[entry] ?? ''}`]),
  ]);
}
