/** Turns expressions into WGSL functions of a flat index. */
import {isAlwaysMultiple} from '../symbolic/dim';
import type {BufferBindings} from './buffer_bindings';
import type {Expression, ScalarFunction, Store} from './expression';
import {ASSERTED_SIZE} from './faults';
import {describeFormula, formulaBody, formulaCode} from './formula';
import {type IndexMap, indexMapCode, isPadded, mapUniform, quadAccess, sizeOfMap} from './index_map';
import {scalarType, unroll, vectorType, type Width} from './syntax';
import {type Description, int, type UniformBlock} from './uniform_block';

type View = Extract<Expression, {kind: 'view'}>;
type Applied = Extract<Expression, {kind: 'apply'}>;
type Inlined = Extract<Expression, {kind: 'formula'}>;

/** The body of one function. Values at its `index` are computed once, however often they are used. */
interface Scope {
  readonly width: Width;
  readonly lines: string[];
  readonly names: Map<Expression, string>;
  /** How often each has been an operand. */
  readonly uses: Map<Expression, number>;
}

const ARGUMENT_NAMES = 'abcdefgh';

/** The form has all that `viewBody` asks of a map. */
export function describeView(map: IndexMap): Description {
  return {
    form: `${quadAccess(map)} ${isAlwaysMultiple(sizeOfMap(map), 4)} ${indexMapCode(map, name => name)}`,
    uniform: name => mapUniform(map, name),
  };
}

export class ExpressionWriter {
  private readonly functions: string[] = [];
  private readonly scalarFunctions = new Set<string>();
  private readonly suffixes = new Map<Inlined, string>();
  private readonly evaluators = {1: new Map<Expression, string>(), 4: new Map<Expression, string>()};

  constructor(private readonly block: UniformBlock, private readonly buffers: BufferBindings) {}

  /** WGSL for the value at `index`, which must be a multiple of the width. */
  evaluate(expression: Expression, width: Width, index: string): string {
    switch (expression.kind) {
      case 'buffer':
        return this.buffers.read(expression, width, index);
      case 'scalar':
        return splat(this.block.scalar(expression.slot, scalarType(expression.dtype)), width);
      case 'variable':
        return splat(expression.name, width);
      case 'result':
        return 'value';
      default:
        return `${this.evaluator(expression, width)}(${index})`;
    }
  }

  /** Statements that write every store at `index`. `given` has WGSL for values that are already loaded. */
  writeStores(stores: readonly Store[], width: Width, given: ReadonlyMap<Expression, string> = new Map()): string {
    const scope: Scope = {width, lines: [], names: new Map(), uses: new Map()};
    for (const [expression, code] of given) declare(expression, code, scope);
    const writes = stores.map(store => this.buffers.write(store, width, 'index', this.bind(store.value, scope)));
    return [...scope.lines, ...writes].join('\n  ');
  }

  getCode(): string {
    return this.functions.join('\n');
  }

  private evaluator(expression: Expression, width: Width): string {
    let name = this.evaluators[width].get(expression);
    if (name === undefined) {
      const body = this.body(expression, width);
      name = `fused${this.functions.length}`;
      const type = vectorType(scalarType(expression.dtype), width);
      this.functions.push(`fn ${name}(index: i32) -> ${type} {\n  ${body}\n}`);
      this.evaluators[width].set(expression, name);
    }
    return name;
  }

  private body(expression: Expression, width: Width): string {
    if (expression.kind === 'view') return this.viewBody(expression, width);
    if (expression.kind === 'formula') return this.inlinedBody(expression, width);
    const scope: Scope = {width, lines: [], names: new Map(), uses: new Map()};
    const result = this.bind(expression, scope);
    return [...scope.lines, `return ${result};`].join('\n  ');
  }

  private inlinedBody(inlined: Inlined, width: Width): string {
    const {formula, slot, args, dtype} = inlined;
    const field = this.fieldsOf(slot, describeFormula(formula));
    let suffix = this.suffixes.get(inlined);
    if (suffix === undefined) {
      this.suffixes.set(inlined, suffix = `_inlined${this.suffixes.size}`);
      const inputs = args.map(arg => ({type: scalarType(arg.dtype), load: (each: Width): string => this.evaluate(arg, each, 'index')}));
      this.functions.push(formulaCode(formula, suffix, scalarType(dtype), inputs, field));
    }
    return formulaBody(formula, suffix, width, field);
  }

  private fieldsOf(slot: number, description: Description): (name: string) => string {
    return name => this.block.add(description.uniform(name), {slot, name});
  }

  private viewBody(view: View, width: Width): string {
    const {map, source, fill} = view;
    const field = this.fieldsOf(view.slot, describeView(map));
    const access = width === 4 ? quadAccess(map) : 'vector';
    if (access === 'scattered') {
      const last = isAlwaysMultiple(sizeOfMap(map), 4) ? null : field('last');
      const at = (lane: number): string => last === null ? `index + ${lane}` : `min(index + ${lane}, ${last})`;
      return `return vec4(${unroll(4, lane => this.evaluate(view, 1, at(lane)), ', ')});`;
    }
    const locate = indexMapCode(map, field);
    const value = access === 'strided' ? this.stridedQuad(view, field(`stride${map.axes.length - 1}`)) :
        access === 'repeated' ? splat(this.evaluate(source, 1, 'source'), width) : this.evaluate(source, width, 'source');
    if (fill === undefined || !isPadded(map)) return `${locate}\n  return ${value};`;
    return `${locate}\n  return select(${splat(this.evaluate(fill, 1, '0'), width)}, ${value}, inside);`;
  }

  private stridedQuad({map, source}: View, stride: string): string {
    const step = isPadded(map) ? `select(0, ${stride}, inside)` : stride;
    return `vec4(${unroll(4, lane => this.evaluate(source, 1, `source + ${lane} * ${step}`), ', ')})`;
  }

  private bind(expression: Expression, scope: Scope): string {
    return scope.names.get(expression) ?? declare(
        expression, expression.kind === 'apply' ? this.call(expression, scope) : this.evaluate(expression, scope.width, 'index'), scope);
  }

  private call({slot, fn, args}: Applied, scope: Scope): string {
    const values = args.map((arg, i) => {
      const value = this.bind(arg, scope);
      const converted = scalarType(arg.dtype) === fn.parameters[i] ? value : `${vectorType(fn.parameters[i], scope.width)}(${value})`;
      const earlierUses = scope.uses.get(arg) ?? 0;
      scope.uses.set(arg, earlierUses + 1);
      const invitesShortcut = fn.parameters[i] === 'f32' && (arg.dtype === 'bool' || earlierUses > 0);
      return invitesShortcut ? this.opaque(converted, scope.width, earlierUses) : converted;
    });
    if (fn.quadBody !== undefined) values.push('index');
    if (fn.isAssertion) values.push('index', this.block.add(int(0), {slot, name: ASSERTED_SIZE}), `${this.buffers.faultRecord(slot)}`);
    return `${this.define(fn, scope.width)}(${values.join(', ')})`;
  }

  /**
   * The same float, by way of a uniform zero that the compiler cannot see through, and that looks different for each `use`.
   * It may otherwise turn `(x + 2) - x` into 2, or a product with a mask into a choice, and so lose a NaN.
   */
  private opaque(value: string, width: Width, use: number): string {
    const zero = splat(`(${this.block.declare('opaqueZero', int(0))} * ${use + 1})`, width);
    return `bitcast<${vectorType('f32', width)}>(bitcast<${vectorType('i32', width)}>(${value}) ^ ${zero})`;
  }

  private define(fn: ScalarFunction, width: Width): string {
    const name = `${fn.name}_x${width}`;
    if (this.scalarFunctions.has(name)) return name;
    this.scalarFunctions.add(name);
    const parameters = fn.parameters.map((type, i) => `${ARGUMENT_NAMES[i]}: ${vectorType(type, width)}`);
    if (fn.quadBody !== undefined) parameters.push('index: i32');
    if (fn.isAssertion) parameters.push('index: i32, size: i32, record: i32');
    const lane = (j: number): string => {
      const values = fn.parameters.map((_, i) => `${ARGUMENT_NAMES[i]}[${j}]`);
      return `${this.define(fn, 1)}(${values.join(', ')}${fn.isAssertion ? `, index + ${j}, size, record` : ''})`;
    };
    const body = width === 1 ? fn.body : fn.quadBody ?? `return vec4(${unroll(4, lane, ', ')});`;
    this.functions.push(`fn ${name}(${parameters.join(', ')}) -> ${vectorType(scalarType(fn.dtype), width)} { ${body} }`);
    return name;
  }
}

function declare(expression: Expression, code: string, {names, lines}: Scope): string {
  const name = `v${names.size}`;
  names.set(expression, name);
  lines.push(`let ${name} = ${code};`);
  return name;
}

function splat(value: string, width: Width): string {
  return width === 1 ? value : `vec4(${value})`;
}
