/** Brings values to the host. Reads asked for together share one submit and one staging buffer. */
import {type Graph, MAX_HOST_COPY_SIZE} from './graph';
import type {HostArray, NumericArray, Value} from './value';

const READS_A_TENSOR = 'it reads a tensor that depends on an input, a variable or GPU work';

interface Request {
  readonly value: Value;
  readonly resolve: (values: HostArray) => void;
  readonly reject: (error: unknown) => void;
}

export class Reader {
  private requests: Request[] = [];

  constructor(private readonly graph: Graph) {}

  /** The caller owns the array. */
  readSync(value: Value): HostArray {
    if (value.host !== null) return value.host.slice();
    const {graph} = this;
    graph.recorder?.refuse(READS_A_TENSOR);
    if (value.operation !== null) graph.computeFrontier([value]);
    return decode(value, graph.runtime.readSync({buffer: graph.bufferOf(value), bytes: value.size * 4}));
  }

  read(value: Value): Promise<HostArray> {
    if (value.host !== null) return Promise.resolve(value.host.slice());
    this.graph.recorder?.refuse(READS_A_TENSOR);
    // A buffer that the application owns may change before the next microtask.
    if (value.buffer?.isForeign) return new Promise((resolve, reject) => this.send([this.request(value, resolve, reject)]));
    if (this.requests.length === 0) void Promise.resolve().then(() => this.sendRequests());
    return new Promise((resolve, reject) => this.requests.push(this.request(value, resolve, reject)));
  }

  sendRequests(): void {
    if (this.requests.length > 0) this.send(this.requests.splice(0));
  }

  private request(value: Value, resolve: Request['resolve'], reject: Request['reject']): Request {
    this.graph.hold(value);
    return {value, resolve, reject};
  }

  private send(requests: readonly Request[]): void {
    const {graph} = this;
    try {
      graph.computeAll(requests.map(request => request.value));
      const results = graph.runtime.read(requests.map(({value}) => ({buffer: graph.bufferOf(value), bytes: value.size * 4})));
      requests.forEach(({value, resolve, reject}, i) => results[i].then(bytes => resolve(decode(value, bytes))).catch(reject));
    } catch (error) {
      for (const {reject} of requests) reject(error);
    }
    for (const {value} of requests) graph.release(value);
    graph.runtime.pool.trimAfterDisposal();
  }
}

function decode(value: Value, bytes: ArrayBuffer): NumericArray {
  value.verdict?.throwUnlessPassed();
  const words = value.dtype === 'float32' ? new Float32Array(bytes) : new Int32Array(bytes);
  const values = value.dtype === 'bool' ? new Uint8Array(words) : words;
  if (value.size <= MAX_HOST_COPY_SIZE && !value.buffer?.isForeign) value.host = values.slice();
  return values;
}
