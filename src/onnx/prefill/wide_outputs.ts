/** The outputs that have a long row for each position, as logits do, and so are the first values of a prompt to pass a binding. */
import {backend as activeBackend, Tensor} from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../../api';
import {MOST_ELEMENTS} from '../limits';
import {type LoweredGraph, partOf} from '../lowering/lower';
import type {DeclaredTensor} from '../lowering/signature';
import {type Call, type Enter, executeAsync} from '../running/execution';
import {NO_SLOT, type Step} from '../running/slots';
import {OnnxValue} from '../values/value';
import {headOf, isOneRow} from './head';
import {KEPT_LOGITS} from './last_logits';
import {Pieces} from './pieces';

interface Head {
  readonly steps: readonly Step[];
  /** What it takes from the other steps. The first has the positions. */
  readonly inputs: readonly number[];
  readonly width: number|undefined;
}

interface WideOutput {
  readonly name: string;
  readonly place: number;
  readonly width: number;
  /** Of each sequence, if the file fixes them. */
  readonly positions: number|undefined;
  readonly head: Head|undefined;
}

/** A model without some heads, whose inputs are its last outputs, and each of those heads. */
interface Split {
  readonly body: LoweredGraph;
  readonly heads: readonly LoweredGraph[];
}

const PASSES_LIMIT = /passes this device's limit|is too large: the limit is/;

function headIn({main: {steps, outputs}, constants, outputTypes}: LoweredGraph, place: number): Head|undefined {
  const links = outputTypes[place].dtype === 'float32' ? headOf(outputs[place], steps as readonly Step[], outputs) : undefined;
  if (links === undefined) return undefined;
  const {opType, inputs: [rows, second], summary} = links[0].node;
  // Any other product has prepared its weights, if they are constant.
  const matrix = opType === 'MatMul' ? constants[second] : undefined;
  const others = links.flatMap(({node, position}) => node.inputs.filter((slot, i) => i !== position && slot !== NO_SLOT))
      .slice(Number(opType === 'MatMul'));
  const hasWeights = opType === 'MatMul' ? matrix?.rank === 2 : summary?.weightRanks[0] !== undefined;
  if (!hasWeights || constants[rows] !== undefined || !others.every(slot => isOneRow(constants[slot]?.shape ?? []))) return undefined;
  return {
    steps: links.map(({node}) => node),
    inputs: [rows, ...new Set(others.filter(slot => constants[slot] === undefined))],
    width: matrix?.shape[1] ?? summary?.ints.N?.[0],
  };
}

function fixedSize(size: number|string|undefined): number|undefined {
  return typeof size === 'number' ? size : undefined;
}

export class WideOutputs {
  private readonly outputs: readonly WideOutput[];
  private readonly tokenInput: string|undefined;
  private readonly splits = new Map<string, Split>();

  constructor(private readonly graph: LoweredGraph, declared: readonly DeclaredTensor[]) {
    this.tokenInput = graph.inputNames.find(name => /input_ids|inputs_embeds/.test(name)) ?? graph.inputNames[0];
    this.outputs = declared.flatMap(({name, dims}, place) => {
      if (dims !== null && dims.length !== 3) return [];
      const head = headIn(graph, place);
      const width = head?.width ?? fixedSize(dims?.[2]);
      return width === undefined ? [] : {name, place, width, positions: fixedSize(dims?.[1]), head};
    });
  }

  /** Of those for which `isRead` holds, the ones to leave to `execute`. The inputs need not be checked yet. */
  toBeSplit(inputs: Readonly<Record<string, Tensor>>, isRead: (name: string) => boolean): WideOutput[] {
    return this.outputs.filter(output => output.head !== undefined && this.excessOf(output, inputs) !== null && isRead(output.name));
  }

  /** The results of a call, with pieces for these outputs. */
  async execute(call: Call, outputs: readonly WideOutput[], enter: Enter): Promise<(Tensor|Pieces)[]> {
    const {body, heads} = this.splitAt(outputs);
    const results = await executeAsync({...call, graph: body}, enter);
    const ofHeads = results.splice(call.graph.outputNames.length - outputs.length);
    const pieces = heads.map((graph, i) =>
        new Pieces({...call, graph, inputs: ofHeads.splice(0, graph.main.inputs.length)}, outputs[i].width, enter));
    return call.graph.outputNames.map(name => pieces[outputs.findIndex(output => output.name === name)] ?? results.shift());
  }

  /** A better error, if one of these outputs is the cause. */
  explain(error: unknown, {inputs}: Call): Error|undefined {
    if (!(error instanceof Error) || !PASSES_LIMIT.test(error.message)) return undefined;
    const byName = Object.fromEntries(this.graph.inputNames.map((name, i) => [name, inputs[i]]));
    for (const output of this.outputs) {
      const excess = this.excessOf(output, byName);
      if (excess === null) continue;
      const ways = [
        `give it at most ${excess.mostRows} in a call`,
        ...output.name !== 'logits' ? [] : this.graph.inputNames.includes(KEPT_LOGITS) ? [`ask for fewer with ${KEPT_LOGITS}`] :
            [`load it with addNumLogitsToKeep and ask for the last ones with ${KEPT_LOGITS}`],
        ...output.head === undefined ? [] : ['read that output through /ort, with the location \'cpu\''],
      ];
      return new Error(`the output '${output.name}' is too large for a buffer, with ${output.width} numbers for each of ${excess.rows} ` +
          `positions. To run the model, ${ways.join(', or ')}. The cause: ${error.message}`, {cause: error});
    }
    return undefined;
  }

  /** Null if it fits. Its rows are a guess from the inputs, on which no result depends. */
  private excessOf({width, positions}: WideOutput, inputs: Readonly<Record<string, Tensor>>): {rows: number, mostRows: number}|null {
    const backend = activeBackend();
    const [tokens, kept] = [inputs[this.tokenInput as string], inputs[KEPT_LOGITS]];
    if (!(backend instanceof WebGPUCustomBackend) || !(tokens instanceof Tensor)) return null;
    const [batch, length = 1] = OnnxValue.of(tokens).shape;
    const count = kept instanceof Tensor && !kept.isDisposed ? Number(backend.hostCopyOf(kept)?.[0]) : 0;
    const rows = batch * Math.min(positions ?? length, count > 0 ? count : Infinity);
    const mostRows = Math.floor(Math.min(backend.graph.profile.maxBindingBytes / 4, MOST_ELEMENTS) / width);
    return rows > mostRows ? {rows, mostRows} : null;
  }

  private splitAt(wide: readonly WideOutput[]): Split {
    const {graph, splits} = this;
    const key = wide.map(({place}) => place).join();
    if (!splits.has(key)) {
      const {steps, inputs, outputs} = graph.main;
      const heads = wide.map(({head}) => head as Head);
      const others = <Item>(items: readonly Item[]): Item[] => items.filter((_, i) => !wide.some(({place}) => place === i));
      const namesOfInputs = wide.map(({name}, i) => heads[i].inputs.map(() => name));
      splits.set(key, {
        body: partOf(graph, steps.filter(step => !heads.some(head => head.steps.includes(step as Step))),
            {inputs, outputs: [...others(outputs), ...heads.flatMap(head => head.inputs)]},
            {outputNames: [...others(graph.outputNames), ...namesOfInputs.flat()]}),
        heads: wide.map(({name, place}, i) => partOf(graph, heads[i].steps, {inputs: heads[i].inputs, outputs: [outputs[place]]},
            {inputNames: namesOfInputs[i], outputNames: [name], steeringInputs: []})),
      });
    }
    return splits.get(key) as Split;
  }
}
