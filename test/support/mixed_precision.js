export {convertEveryProduct} from '../../bench/every_product.js';
