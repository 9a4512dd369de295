/** Reductions that TF.js lacks. */
export {reduce} from './reduce';
export type {ReduceOptions} from './reduce_options';
export {nanMax, nanMean, nanMin, nanProd, nanStd, nanSum, std} from './statistics';
