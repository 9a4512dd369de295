/** NonMaxSuppression. Each box is kept or dropped by those kept before it, so it runs in JavaScript, after one read. */
import {check, shapeText} from '../errors';
import {INT64} from '../file/element_types';
import {indexList} from '../values/host';
import type {OnnxValue} from '../values/value';
import type {Operator} from './operator';

/** Every step is rounded to float32, so that an overlap exactly at the threshold falls on the side that it does elsewhere. */
const {fround, max, min} = Math;

interface Box {
  readonly top: number;
  readonly left: number;
  readonly bottom: number;
  readonly right: number;
  readonly area: number;
}

/** From any two opposite corners. */
function fromCorners(y1: number, x1: number, y2: number, x2: number): Box {
  const area = fround(fround(Math.abs(y2 - y1)) * fround(Math.abs(x2 - x1)));
  return {top: min(y1, y2), left: min(x1, x2), bottom: max(y1, y2), right: max(x1, x2), area};
}

function fromCenter(x: number, y: number, width: number, height: number): Box {
  const [top, left, bottom, right] = [y - height / 2, x - width / 2, y + height / 2, x + width / 2].map(fround);
  return {top, left, bottom, right, area: fround(width * height)};
}

function overlapOf(a: Box, b: Box): number {
  const height = fround(min(a.bottom, b.bottom) - max(a.top, b.top));
  const width = fround(min(a.right, b.right) - max(a.left, b.left));
  if (!(height > 0 && width > 0)) return 0;
  const shared = fround(height * width);
  return fround(shared / fround(fround(a.area + b.area) - shared));
}

export const NonMaxSuppression: Operator = node => {
  node.resultType = INT64;
  const format = node.int('center_point_box') ?? 0;
  check(format === 0 || format === 1, () => `its center_point_box is ${format}`);
  const boxFrom = format === 0 ? fromCorners : fromCenter;
  return (boxes, scores, mostInput?: OnnxValue, overlapInput?: OnnxValue, scoreInput?: OnnxValue) => {
    const [batches, classes, count] = scores.shape;
    check(scores.rank === 3 && boxes.shape.join() === [batches, count, 4].join(), () =>
        `its boxes of shape ${shapeText(boxes.shape)} do not suit its scores of shape ${shapeText(scores.shape)}`);
    const [most, mostOverlap, leastScore] = [mostInput?.number() ?? 0, overlapInput?.number() ?? 0, scoreInput?.number()];
    check(mostOverlap >= 0 && mostOverlap <= 1, () => `its iou_threshold is ${mostOverlap}`);
    const [corners, allScores] = [boxes.elements(), scores.elements()];
    const selected: number[] = [];
    for (let row = 0; count > 0 && most > 0 && row < batches * classes; row++) {
      const [batch, first] = [Math.floor(row / classes), row * count];
      const candidates: number[] = [];
      for (let i = 0; i < count; i++) {
        if (leastScore === undefined ? !Number.isNaN(allScores[first + i]) : allScores[first + i] > leastScore) candidates.push(i);
      }
      const kept: Box[] = [];
      for (const i of candidates.sort((a, b) => allScores[first + b] - allScores[first + a] || a - b)) {
        const at = (batch * count + i) * 4;
        const box = boxFrom(corners[at], corners[at + 1], corners[at + 2], corners[at + 3]);
        if (kept.some(other => overlapOf(box, other) > mostOverlap)) continue;
        selected.push(batch, row % classes, i);
        if (kept.push(box) >= most) break;
      }
    }
    return indexList(Int32Array.from(selected), [selected.length / 3, 3]);
  };
};
