/** A binary heap that hands out the item with the lowest id. */
export class OldestFirst<Item extends {readonly id: number}> {
  readonly items: Item[] = [];

  push(item: Item): void {
    const {items} = this;
    let index = items.length;
    for (let parent = (index - 1) >> 1; index > 0 && items[parent].id > item.id; index = parent, parent = (index - 1) >> 1) {
      items[index] = items[parent];
    }
    items[index] = item;
  }

  pop(): Item|undefined {
    const {items} = this;
    const oldest = items[0];
    const last = items.pop();
    if (last === undefined || items.length === 0) return last;
    let index = 0;
    for (let child = 1; child < items.length; index = child, child = 2 * index + 1) {
      if (child + 1 < items.length && items[child + 1].id < items[child].id) child++;
      if (last.id < items[child].id) break;
      items[index] = items[child];
    }
    items[index] = last;
    return oldest;
  }
}
