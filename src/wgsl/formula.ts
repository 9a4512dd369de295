/** Puts the code for one element of a program's result inside another shader, by giving its declarations names of their own. */
import {product} from '../arithmetic';
import {identifiersIn, type ScalarType, unroll, vectorType, type Width, widthSuffix} from './syntax';
import {type Description, fieldsText, int, type Uniforms} from './uniform_block';

export interface Formula {
  readonly variableNames: readonly string[];
  readonly outputShape: readonly number[];
  readonly width: Width;
  /** Whether its code, of width 4, also defines `fn single(index: i32)` for one element. */
  readonly hasSingle?: boolean;
  getUniforms(): Uniforms;
  /** WGSL that defines `fn element(index: i32)`. Of all that a program may name, it has only `Out`, its loads and its own uniforms. */
  getElementCode(): string;
}

export interface FormulaInput {
  readonly type: ScalarType;
  /** WGSL for its value at `index`. */
  load(width: Width): string;
}

/** Gives the WGSL for one of its uniforms, or for 'lastIndex'. */
type Field = (name: string) => string;

export function describeFormula(formula: Formula): Description {
  const own = formula.getUniforms();
  return {
    form: [formula.getElementCode(), fieldsText(own)],
    uniform: name => name === 'lastIndex' ? int(product(formula.outputShape) - 1) : own[name],
  };
}

/** The formula's declarations, each with `suffix` after its name. */
export function formulaCode(formula: Formula, suffix: string, type: ScalarType, inputs: readonly FormulaInput[], field: Field): string {
  const code = formula.getElementCode();
  const used = identifiersIn(code);
  const own = new Set(['Out', ...Array.from(code.matchAll(/\b(?:fn|alias|struct)\s+(\w+)/g), match => match[1])]);
  const declarations = [`alias Out${suffix} = ${type};`];
  formula.variableNames.forEach((variable, i) => {
    for (const width of [1, 4] as const) {
      const name = `load${variable[0].toUpperCase()}${variable.slice(1)}${widthSuffix(width)}`;
      if (!used.has(name)) continue;
      own.add(name);
      declarations.push(`fn ${name}${suffix}(index: i32) -> ${vectorType(inputs[i].type, width)} { return ${inputs[i].load(width)}; }`);
    }
  });
  const fields: Record<string, string> = {};
  const renamed = code.replace(/\buniforms\.(\w+)|\w+/g, (word, uniform: string|undefined) =>
    uniform !== undefined ? fields[uniform] ??= field(uniform) : own.has(word) ? word + suffix : word);
  return [...declarations, renamed].join('\n');
}

/** The body of a function of `index` that returns `width` adjacent elements. */
export function formulaBody(formula: Formula, suffix: string, width: Width, field: Field): string {
  const element = `element${suffix}`;
  if (width === formula.width) return `return ${element}(index);`;
  if (width === 1) return formula.hasSingle ? `return single${suffix}(index);` : `return ${element}(index & ~3)[index & 3];`;
  const last = field('lastIndex');
  return `return vec4(${unroll(4, lane => `${element}(min(index + ${lane}, ${last}))`, ', ')});`;
}
