/** The meanings that only ONNX models have. Their rows are as those of meanings.ts. */
import type {Attention} from '../../programs/attention/attention';
import {RotaryProgram, type Rotation} from '../../programs/attention/rotary';
import {PackBytesProgram} from '../../programs/gemm/bytes/pack';
import {RoiAlignProgram, type RoiSampling} from '../../programs/image/roi_align';
import {type Placement, PlaceRowsProgram} from '../../programs/indexing/place_rows';
import type {ScatterLayout} from '../../programs/indexing/scatter_add';
import {type ScatterFold, ScatterFoldProgram} from '../../programs/indexing/scatter_fold';
import {type BlockProduct, BlockProductProgram} from '../../programs/packed/block_product';
import {type FewRows, FewRowsProgram} from '../../programs/packed/few_rows';
import {LeanBlockProductProgram} from '../../programs/packed/lean_block_product';
import {type RoundedNorm, RoundedNormProgram} from '../../programs/packed/rounded_norm';
import {ROUNDED_BLOCK, type RoundedRows, RoundedRowsProgram} from '../../programs/packed/rounded_rows';
import {PackProgram} from '../../programs/packed/unpack';
import {type Recurrence, RecurrenceProgram} from '../../programs/recurrent/recurrence';
import {type Deformation, DeformedTapsProgram} from '../../programs/window/deformed_taps';
import type {Carrying} from '../../programs/states/carried';
import {type CausalConv, CausalConvProgram} from '../../programs/states/causal_conv';
import {LinearAttentionProgram, type LinearLayer} from '../../programs/states/linear_attention';
import type {Symbolic} from '../../symbolic/dim';
import {defaultBlockConfig, tunableBlockProduct} from '../../tuning/block_product';
import {defaultFewRowsConfig, tunableFewRows} from '../../tuning/few_rows';
import type {IndexMap} from '../../wgsl/index_map';
import {scalarType} from '../../wgsl/syntax';
import {attend} from './attention';
import {byteGemm, type IntegerProduct} from './byte_gemm';
import {byteScale} from './byte_scale';
import {EXPERT_MEANINGS} from './experts';
import {attendOnMatrices, type MatrixProduct, matrixGemm} from './matrix_products';
import {runProduct} from './products';
import {type Selection, sizeClassOf} from './selection';

export interface DecoderAttention {
  readonly attention: Attention;
  readonly biasMap: IndexMap|null;
}

function withBias(s: Selection, {extraInputs}: Attention, biasMap: Symbolic<DecoderAttention>['biasMap']): Selection['inputs'] {
  return s.inputs.map((input, i) => biasMap && i === 2 + extraInputs ? s.view(input, biasMap) : input);
}

export const LOADER_MEANINGS = {
  ...EXPERT_MEANINGS,
  /** The rows, then the words of a packed weight, and its scales and zero points if it has them. */
  fewRows(product: FewRows, s: Selection): void {
    const config = s.variant(() => s.tuned(tunableFewRows(product, s.profile)) ?? defaultFewRowsConfig(product, s.profile));
    s.run(new FewRowsProgram(product, config, s.profile.subgroups !== null));
  },
  roundedRows({rows, depth, splitsOctets}: RoundedRows, s: Selection): void {
    s.run(new RoundedRowsProgram(rows * depth / ROUNDED_BLOCK, splitsOctets));
  },
  /** The inputs that its program names. Only a rewrite makes it. */
  roundedNorm(norm: RoundedNorm, s: Selection): void {
    s.run(new RoundedNormProgram(norm, s.profile.subgroups));
  },
  /** The rounded rows, then each weight's words, scales and zero points, and any `finished`. Only a rewrite makes it. */
  blockProduct(product: BlockProduct, s: Selection): void {
    const config = s.variant(() => {
      const rows = s.changes(product.rows) ? sizeClassOf(product.rows) : product.rows;
      return s.tuned(tunableBlockProduct(product, s.profile)) ?? defaultBlockConfig({...product, rows}, s.profile);
    });
    runProduct(s, new (config.isLean ? LeanBlockProductProgram : BlockProductProgram)(product, config), config.splits);
  },
  /** The left operand, then the right one, or its words, scales and zero points. Only a rewrite makes it. */
  matrixProduct(product: MatrixProduct, s: Selection): void {
    matrixGemm(s, product);
  },
  pack({count, bits}: {count: number, bits: number}, s: Selection): void {
    s.run(new PackProgram(count, bits));
  },
  packBytes(count: number, s: Selection): void {
    s.run(new PackBytesProgram(count));
  },
  /** Both operands, and then the zero points of those that have them. Only a rewrite makes it. */
  integerProduct(product: IntegerProduct, s: Selection): void {
    byteGemm(s, product);
  },
  byteScale(length: number, s: Selection): void {
    byteScale(s, length);
  },
  /**
   * An attention that may be causal or on caches, with the inputs that its program names. A bias is the last extra input. It is
   * broadcast only here, where a view may be larger than any buffer.
   */
  decoderAttention({attention}: DecoderAttention, s: Selection, {attention: lifted, biasMap}: Symbolic<DecoderAttention>): void {
    attend(s, attention, lifted, withBias(s, attention, biasMap));
  },
  /** Likewise. Only a rewrite makes it. */
  matrixAttention({attention}: DecoderAttention, s: Selection, {biasMap}: Symbolic<DecoderAttention>): void {
    attendOnMatrices(s, attention, withBias(s, attention, biasMap));
  },
  /** A part, and the whole whose buffer it is written into. */
  placeRows(sizes: Placement, s: Selection): void {
    s.run(new PlaceRowsProgram(sizes));
  },
  /** Images, offsets, and a mask if there is one. */
  deformedTaps(deformation: Deformation, s: Selection): void {
    s.run(new DeformedTapsProgram(deformation));
  },
  /** Images, boxes, and their images' indices. */
  roiAlign(sampling: RoiSampling, s: Selection): void {
    s.run(new RoiAlignProgram(s.inputs[0].shape, s.result.shape, sampling));
  },
  /** The inputs that its program names, and zeros. */
  recurrence(sizes: Recurrence, s: Selection): void {
    s.run(new RecurrenceProgram(sizes, s.profile));
  },
  causalConv(sizes: Carrying<CausalConv>, s: Selection): void {
    s.run(new CausalConvProgram(sizes, s.result.shape));
  },
  linearAttention(sizes: Carrying<LinearLayer>, s: Selection): void {
    const {isLean, blockRows} = s.profile;
    s.run(new LinearAttentionProgram(sizes, s.result.shape, {isLean, blockRows}));
  },
  /** Updates, indices, and what they are folded into. */
  scatterFold({layout, fold}: {layout: ScatterLayout, fold: ScatterFold}, s: Selection): void {
    s.run(new ScatterFoldProgram(layout, fold, scalarType(s.result.dtype)));
  },
  /** x, the cosines, the sines and the positions. */
  rotary(rotation: Rotation, s: Selection): void {
    s.run(new RotaryProgram(s.result.shape, rotation, s.inputs[1].shape[0], s.inputs[3].shape.length < 2));
  },
};
