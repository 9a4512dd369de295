/** Lays out the uniforms that an application declares as text. */
import {range, roundUp} from '../../arithmetic';
import type {PatchedField} from '../../wgsl/uniform_block';
import {withoutComments} from '../../wgsl/user_names';

type Layout = Pick<PatchedField, 'alignment'|'words'|'offsets'>;

function vectorLayout(count: number): Layout {
  return {alignment: count > 2 ? 4 : count, words: count > 4 ? roundUp(count, 4) : count, offsets: range(count)};
}

function repeated({alignment, words, offsets}: Layout, count: number): Layout {
  const stride = roundUp(words, alignment);
  return {alignment, words: stride * count, offsets: range(count).flatMap(i => offsets.map(offset => i * stride + offset))};
}

function layoutOf(type: string): Layout|null {
  if (/^[fiu]32$/.test(type)) return vectorLayout(1);
  const vector = /^vec(?:([234])(?:<[fiu]32>|[fiu])|([56]))$/.exec(type);
  if (vector !== null) return vectorLayout(Number(vector[1] ?? vector[2]));
  const matrix = /^mat([234])x([234])(?:<f32>|f)$/.exec(type);
  if (matrix !== null) return repeated(vectorLayout(Number(matrix[2])), Number(matrix[1]));
  const array = /^array<((?:vec[34]|mat).*),(\d{1,4})[iu]?>$/.exec(type);
  const element = array === null ? null : layoutOf(array[1]);
  return array !== null && element?.alignment === 4 ? repeated(element, Number(array[2])) : null;
}

export function parseUniforms(declarations: string, fail: (cause: string) => never): PatchedField[] {
  const names = new Set<string>();
  // Values are matched to fields by their order, so an attribute that only moves a field changes nothing.
  const fields = withoutComments(declarations).replace(/@\w+\s*\([^)]*\)/g, '').split(/,(?![^<]*>)/);
  return fields.map(field => field.trim()).filter(field => field !== '').map(field => {
    const [, name, spacedType] = /^([A-Za-z_]\w*)\s*:([^]*)$/.exec(field) ?? fail(`the uniform '${field}' is not 'name: type'`);
    const type = spacedType.replace(/\s/g, '');
    if (names.has(name)) fail(`it declares the uniform '${name}' twice`);
    names.add(name);
    const layout = layoutOf(type) ?? fail(`the uniform '${field}' is not a 32-bit scalar, vector, matrix or array of vec4`);
    return {name, type, ...layout};
  });
}
