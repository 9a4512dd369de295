/** The folder, named by SHADER_FOLDER, in which the test runs leave their shaders. */
import {createHash} from 'node:crypto';
import {mkdirSync, writeFileSync} from 'node:fs';
import {join} from 'node:path';

export const SHADER_FOLDER = process.env.SHADER_FOLDER;

/** Named by its text, so a shader that several runs make is there once. */
export function saveShader(code) {
  mkdirSync(SHADER_FOLDER, {recursive: true});
  writeFileSync(join(SHADER_FOLDER, `${createHash('sha256').update(code).digest('hex').slice(0, 16)}.wgsl`), code);
}
