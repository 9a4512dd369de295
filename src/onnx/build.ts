/** From a model's graph and weights to a model on a backend. */
import type {WebGPUCustomBackend} from '../api';
import type {WeightStream} from './file/weight_stream';
import type {UnfoldedModel} from './lowering/blocks';
import {type JoinedModel, joinProjections} from './lowering/joined_projections';
import {lower, type LoweredGraph, parse, type ParsedModel} from './lowering/lower';
import type {Signature} from './lowering/signature';
import {OnnxModel} from './model';
import {Preparation} from './replay/preparation';
import type {Enter} from './running/execution';

export interface StartedModel {
  readonly model: OnnxModel;
  readonly preparation: Preparation;
  /** Resolves once the weights that lay on the host have gone to the GPU. */
  readonly sent: Promise<void>;
}

/** Builds one model. Making it needs no backend, so that part is done while the device starts. */
export class Builder {
  private readonly joined: JoinedModel;
  private readonly parsed: ParsedModel;

  constructor(unfolded: UnfoldedModel, producer: string, private readonly signature: Signature, private readonly weights: WeightStream) {
    this.joined = joinProjections(unfolded);
    this.parsed = parse(this.joined, producer, signature);
  }

  onOtherBackend(enter: Enter): OnnxModel {
    return new OnnxModel(this.signature, this.lowered(enter), enter);
  }

  /** Its shaders are compiling when this returns. */
  start(backend: WebGPUCustomBackend, enter: Enter): StartedModel {
    const {runtime} = backend.graph;
    const [started, sent] = runtime.weights.sendAfter(() => {
      const graph = this.lowered(enter);
      const model = new OnnxModel(this.signature, graph, enter);
      const preparation = model.preparation = new Preparation(backend, model.segments, graph, model.declared.inputs, enter);
      try {
        // Weights that were still pending would be fused into the first run, and the second would compile anew.
        backend.graph.computeAll();
        runtime.submitWhenCompiled();
        preparation.start();
      } catch (error) {
        model.dispose();
        throw error;
      }
      return {model, preparation};
    });
    return {...started, sent};
  }

  private lowered(enter: Enter): LoweredGraph {
    const {weights, joined} = this;
    weights.join(joined.joins, joined.needed);
    const graph = enter(() => lower(this.parsed, this.signature));
    weights.dispose();
    return graph;
  }
}
