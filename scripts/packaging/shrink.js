/** Compiles a source file without the bytes that an application's minifier has to leave: WGSL's comments, and members' names. */
import {readFileSync} from 'node:fs';
import {transform} from 'esbuild';
import ts from 'typescript';

const LETTERS = [...'etnrioaslcudfphmgvybxwkEATSCRIONLDPM'];

function visit(parent, visitor) {
  ts.forEachChild(parent, node => {
    visitor(node, parent);
    visit(node, visitor);
  });
}

/** Only WGSL is written in templates of several lines. The lines stay, so source maps and compilers' messages hold. */
function withBareWgsl(path) {
  const file = ts.createSourceFile(path, readFileSync(path, 'utf8'), ts.ScriptTarget.Latest);
  let [result, end] = ['', 0];
  visit(file, node => {
    if (!ts.isTemplateLiteralToken(node)) return;
    result += file.text.slice(end, node.getStart(file)) + node.getText(file).replace(/ *\/\/ .*(?=\n)/g, '').replace(/\n +/g, '\n');
    end = node.end;
  });
  return result + file.text.slice(end);
}

/**
 * Short names for the members that only the source's own classes declare. A name is left if anything else might spell it:
 * a string, an object or type anywhere, a library's class, or `keptText`.
 */
function shortNames(program, keptText) {
  const members = new Set();
  const kept = new Set(keptText.match(/\w+/g));
  const uses = new Map();
  for (const file of program.getSourceFiles()) {
    visit(file, (node, parent) => {
      if (ts.isStringLiteralLike(node)) kept.add(node.text);
      if (node.name === undefined || !ts.isIdentifier(node.name)) return;
      const name = node.name.text;
      if (ts.isPropertyAccessExpression(node) || ts.isBindingElement(node)) uses.set(name, (uses.get(name) ?? 0) + 1);
      const isMember = ts.isClassLike(parent) || (ts.isConstructorDeclaration(parent) && node.modifiers !== undefined);
      const isKey = file.isDeclarationFile ? !ts.isParameter(node) : ts.isTypeElement(node) || ts.isObjectLiteralExpression(parent);
      if (isMember && !file.isDeclarationFile) members.add(name);
      else if (isKey) kept.add(name);
    });
  }
  const free = LETTERS.flatMap(first => LETTERS.map(second => first + second))
      .filter(name => ![members, kept, uses].some(set => set.has(name)));
  const byUse = [...members].filter(name => !kept.has(name)).sort((a, b) => (uses.get(b) ?? 0) - (uses.get(a) ?? 0));
  return Object.fromEntries(byUse.slice(0, free.length).map((name, i) => [name, free[i]]));
}

/** Returns a function from a path in src/ to its `code` and `map`. Members that are named in `keptText` keep their names. */
export function shrinker(program, keptText) {
  const names = shortNames(program, keptText);
  const options = {
    loader: 'ts',
    target: 'es2022',
    tsconfigRaw: {compilerOptions: {useDefineForClassFields: program.getCompilerOptions().useDefineForClassFields}},
    sourcemap: true,
  };
  return async path => {
    const source = withBareWgsl(path);
    const renamed = source.match(/\w+/g).filter(word => Object.hasOwn(names, word));
    const mangleCache = Object.fromEntries(renamed.map(word => [word, names[word]]));
    const mangleProps = new RegExp(`^(${Object.keys(mangleCache).join('|')})$`);
    const {code, map} = await transform(source, {...options, mangleProps, mangleCache, sourcefile: path});
    return {code, map: JSON.stringify({...JSON.parse(map), sourcesContent: [readFileSync(path, 'utf8')]})};
  };
}
