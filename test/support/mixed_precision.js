export {convertEveryProduct} from '../../bench/half_copies.js';
