/** The source, and every declaration that it can see, as TypeScript parses them. */
import {join} from 'node:path';
import ts from 'typescript';
import {ROOT} from '../bundle.js';

export function parseProgram() {
  const {config} = ts.readConfigFile(join(ROOT, 'tsconfig.json'), ts.sys.readFile);
  const {fileNames, options} = ts.parseJsonConfigFileContent(config, ts.sys, ROOT);
  const host = {...ts.createCompilerHost(options), jsDocParsingMode: ts.JSDocParsingMode.ParseNone};
  // Checking is a job of npm test, and would double the time of an install.
  return ts.createProgram(fileNames, {...options, noCheck: true}, host);
}
