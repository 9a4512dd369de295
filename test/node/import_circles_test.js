import {existsSync, readdirSync, readFileSync} from 'node:fs';
import {dirname, join, sep} from 'node:path';

/** Not those in a template, which the bundler plugin writes into other modules. */
function importsOf(file) {
  return [...readFileSync(file, 'utf8').matchAll(/(?<!`import .*)from '(\.[^']*)'/g)].map(([, path]) => `${join(dirname(file), path)}.ts`);
}

/** Of every form. An entry that a script gives to the bundler as text has escaped quotes, and its path starts at the project's root. */
function scriptImportsOf(file) {
  return [...readFileSync(file, 'utf8').matchAll(/\b(?:from|import|require)\s*\(?(\\?)['"`](\.[^'"`\\]*)/g)]
      .map(([, escape, path]) => join(escape ? '.' : dirname(file), path));
}

function filesIn(folder, pattern) {
  return readdirSync(folder, {recursive: true}).filter(name => pattern.test(name)).map(name => join(folder, name));
}

describe('src/', () => {
  it('has no circle of imports, those of types included', () => {
    const files = filesIn('src', /\.ts$/);
    const inCircles = files.filter(file => {
      const reached = new Set(importsOf(file));
      for (const next of reached) importsOf(next).forEach(each => reached.add(each));
      return reached.has(file);
    });
    expect([files.length > 200, inCircles]).toEqual([true, []]);
  });
});

describe('bench/', () => {
  it('imports nothing from test/, not even through another folder', () => {
    const reached = new Set(filesIn('bench', /\.[cm]?js$/));
    const offences = [];
    for (const file of reached) {
      for (const imported of scriptImportsOf(file)) {
        if (imported.startsWith(`test${sep}`)) offences.push(`${file} imports ${imported}`);
        else if (existsSync(imported)) reached.add(imported);
      }
    }
    expect([reached.has(join('scripts', 'bundle.js')), offences]).toEqual([true, []]);
  });
});
