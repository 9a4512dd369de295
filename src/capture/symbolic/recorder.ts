/** Records work on placeholders whose sizes may be symbols. Only the ONNX loader, whose operators can follow those, uses it. */
import {backend as activeBackend, type Tensor} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../../backend/backend';
import {flag} from '../../flags';
import type {Recorder} from '../../graph/liveness';
import {type Operand, operand} from '../../graph/operand';
import {Value, type ValueDType} from '../../graph/value';
import {withoutEviction} from '../../memoize';
import {appended, filledPart} from '../../ops/caches';
import {reshape} from '../../ops/views';
import {derive, now, Scope, SizeSymbol} from '../../symbolic/derived';
import {add, type Dim, type Dims, equal, multiply, productOf, subtract} from '../../symbolic/dim';
import {Refusal} from '../trace';
import {capacityFor, mostElementsIn, roomFor} from './cache_room';
import {type RecordedCache, SymbolicRecording} from './recording';

export class SymbolicRecorder implements Recorder {
  readonly scope = new Scope();
  /** Set once the work has done what a replay cannot repeat. */
  refusal: Refusal|null = null;
  private readonly placeholders = new Map<Value, number>();
  private readonly caches: RecordedCache[] = [];
  private readonly float16s = new Set<Value>();
  private readonly usesHalves = flag('WEBGPU_CUSTOM_FLOAT16_STORAGE');
  private readonly rooms = new Map<Dim, SizeSymbol>();

  /** `plainInputs` are the places of those that must not be taken for caches. */
  constructor(private readonly backend: WebGPUCustomBackend, private readonly plainInputs: ReadonlySet<number>) {}

  static active(): SymbolicRecorder|null {
    const recorder = (activeBackend() as Partial<WebGPUCustomBackend>).graph?.recorder;
    return recorder instanceof SymbolicRecorder ? recorder : null;
  }

  refuse(reason: string): never {
    throw this.refusal = new Refusal(reason);
  }

  notice(): void {
    // A model's constants never change.
  }

  /** Nothing is computed while `work` runs. */
  record<Result>(work: () => Result): Result {
    const {graph} = this.backend;
    // Weights that are still pending would become a part of every replay.
    graph.computeAll();
    graph.runtime.submitWhenCompiled();
    graph.recorder = this;
    try {
      return withoutEviction(work);
    } finally {
      graph.recorder = null;
    }
  }

  /** A tensor with no data, for the input at this place. */
  placeholder(place: number, shape: Dims, dtype: ValueDType): Tensor {
    const value = leafOf(shape, dtype);
    this.placeholders.set(value, place);
    return this.backend.tensorOf(operand(value, shape));
  }

  /** The model declares this result float16, so a plan may store it in 16 bits. */
  noteFloat16({dataId}: Tensor): void {
    if (this.usesHalves) this.float16s.add(this.backend.handles.get(dataId).value);
  }

  /**
   * The `kept` entries of `past` along an axis that follow any `dropped`, and then `added`, in a store that each replay extends in place
   * if it can. The second result has zeros after those, up to `length`. Null unless `past` is an input that could be a cache.
   */
  extendCache(past: Tensor, added: Tensor, axis: number, kept: Dim, length: Dim, isFloat16: boolean, dropped: Dim = 0):
      [filled: Tensor, padded: Tensor]|null {
    const {backend} = this;
    const {graph} = backend;
    const input = this.placeholders.get(backend.handles.get(past.dataId).value);
    if (input === undefined || this.plainInputs.has(input)) return null;
    graph.beginKernel('Concat', false);
    const entries = backend.symbolicOperandOf(added);
    const {shape} = entries;
    const [rows, width, needed] = [productOf(shape.slice(0, axis)), productOf(shape.slice(axis + 1)), add(kept, shape[axis])];
    const room = this.rooms.get(needed) ?? new SizeSymbol(this.scope, roomFor(graph, 0, now(rows), now(width)));
    const capacity = derive(capacityFor, needed, room, rows, width, mostElementsIn(graph));
    const [start, filled, shown, pitch] = [kept, needed, length, capacity].map(count => multiply(count, width));
    const store = operand(leafOf([rows, pitch], 'float32'), [rows, pitch]);
    const format = store.value.format = isFloat16 && this.usesHalves ? 'half' : 'word';
    const extended = appended(graph, store, reshape(entries, [rows, subtract(filled, start)]), start, subtract(filled, start));
    const first = filledPart(graph, extended, filled, filled);
    const views = [first, length === needed ? first : filledPart(graph, extended, filled, shown)];
    this.caches.push({
      input, store: store.value, extended: extended.value, view: views[1].value, rows, width, start, filled, shown, pitch, format,
      dropped: multiply(dropped, width), room: this.rooms.has(needed) ? null : room,
    });
    this.rooms.set(needed, room);
    const [a, b] = [needed, length].map((count, i) =>
        backend.tensorOf(reshape(views[i], shape.map((size, j) => j === axis ? count : size))));
    graph.endKernel();
    return [a, b];
  }

  /** If `present` is the second result of `extendCache`, and the first has this shape, the first again. */
  filledPartOf(present: Tensor, shape: Dims): Tensor|null {
    const {backend} = this;
    const cache = this.caches.find(({view}) => view === backend.handles.get(present.dataId).value);
    if (cache === undefined || !equal(cache.rows, productOf(shape.slice(0, -2))) || !equal(cache.filled, productOf(shape.slice(-2)))) {
      return null;
    }
    const {extended, rows, pitch, filled} = cache;
    backend.graph.beginKernel('Slice', false);
    const result = backend.tensorOf(reshape(filledPart(backend.graph, operand(extended, [rows, pitch]), filled, filled), shape));
    backend.graph.endKernel();
    return result;
  }

  /** The places of the inputs that were taken for caches, though what they became is not among the results. */
  falseCaches(results: readonly Tensor[]): number[] {
    const values = new Set(results.map(({dataId}) => this.backend.handles.get(dataId).value));
    return this.caches.filter(({view}) => !values.has(view)).map(({input}) => input);
  }

  /** It throws if the work cannot be planned. */
  finish(results: readonly Tensor[]): SymbolicRecording {
    const {backend} = this;
    const outputs = results.map((tensor): Operand<Dim> => {
      const {value, dims} = backend.handles.get(tensor.dataId);
      return operand(value, dims ?? tensor.shape);
    });
    return new SymbolicRecording(backend, this.scope, this.placeholders, this.caches, outputs, this.float16s);
  }
}

function leafOf(shape: Dims, dtype: ValueDType): Value {
  const size = productOf(shape);
  const value = new Value(now(size), dtype);
  if (typeof size !== 'number') value.dim = size;
  return value;
}
