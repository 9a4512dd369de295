import {readdirSync, readFileSync} from 'node:fs';
import {dirname, join} from 'node:path';

function importsOf(file) {
  return [...readFileSync(file, 'utf8').matchAll(/from '(\.[^']*)'/g)].map(([, path]) => `${join(dirname(file), path)}.ts`);
}

describe('src/', () => {
  it('has no circle of imports, those of types included', () => {
    const files = readdirSync('src', {recursive: true}).filter(name => name.endsWith('.ts')).map(name => join('src', name));
    const inCircles = files.filter(file => {
      const reached = new Set(importsOf(file));
      for (const next of reached) importsOf(next).forEach(each => reached.add(each));
      return reached.has(file);
    });
    expect([files.length > 200, inCircles]).toEqual([true, []]);
  });
});
