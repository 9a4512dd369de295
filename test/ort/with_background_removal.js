/** @imgly/background-removal as it is. Gives the opacity of every 64th pixel. */
import './local_fetch.js';
import {removeBackground} from '@imgly/background-removal';

export async function run(options) {
  const picture = await (await fetch('picture.jpg')).blob();
  const settings = {publicPath: new URL('imgly/', location).href, output: {format: 'image/x-rgba8'}, ...options};
  const pixels = new Uint8Array(await (await removeBackground(picture, settings)).arrayBuffer());
  return [...pixels.filter((_, i) => i % 256 === 3)];
}
