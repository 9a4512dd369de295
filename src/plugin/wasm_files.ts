/** onnxruntime-web names its wasm file in a `new URL`. Vite and webpack put such a file in the build, and esbuild and Rollup need help. */

export const NAMES_ITS_WASM = /onnxruntime-web[\\/]dist[\\/]ort[\w.]*\.bundle\.min\.mjs$/;

/** `urlOf` gives an expression for the URL of a file in the build. */
export function withWasmUrls(code: string, urlOf: (name: string) => string): string {
  return code.replace(/new URL\("([\w.-]+\.wasm)",\s*import\.meta\.url\)/g, (_, name: string) => `new URL(${urlOf(name)},import.meta.url)`);
}
