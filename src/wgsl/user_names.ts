/** Keeps the names in an application's WGSL apart from those in generated code, by giving them a suffix. */

const SUFFIX = '__app';

export function userName(name: string): string {
  return name + SUFFIX;
}

/** A compiler's message or a line of code, as its author would know it. */
export function withoutSuffixes(text: string): string {
  return text.replaceAll(SUFFIX, '');
}

/** Every line keeps its number. Block comments nest. */
export function withoutComments(code: string): string {
  let depth = 0;
  let inLineComment = false;
  return code.replace(/\/\/(?!\*)|\/\*|\*\/|[^/*\n]+|[^]/g, (token, offset: number) => {
    if (token === '\n') {
      inLineComment = false;
      return token;
    }
    if (depth === 0 && code.startsWith('//', offset)) inLineComment = true;
    if (inLineComment) return '';
    if (token === '/*') depth++;
    if (depth === 0) return token;
    if (token === '*/') depth--;
    return depth === 0 ? ' ' : '';
  });
}

/** What the code declares outside its functions. */
export function moduleScopeNames(code: string): Set<string> {
  const names = new Set<string>();
  let depth = 0;
  for (const [token, name] of code.matchAll(/[{}]|\b(?:(?:fn|const|override|alias|struct|var)\s+|var\s*<[^>]*>\s*)(\w+)/g)) {
    if (token === '{') depth++;
    else if (token === '}') depth--;
    else if (depth === 0) names.add(name);
  }
  return names;
}

/** Suffixes each of `names`, except as an attribute or the member of a struct or vector. */
export function withSuffixes(code: string, names: ReadonlySet<string>): string {
  const rename = (name: string): string => names.has(name) ? userName(name) : name;
  return code.replace(/\bstruct\b[^}]*|[.@]\s*\w+|\w+/g, token =>
    /^struct\b/.test(token) ? token.replace(/@\s*\w+|\w+\s*:|\w+/g, rename) : rename(token));
}
