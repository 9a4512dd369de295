/** A binary heap that hands out the item with the lowest id. */
export class OldestFirst<Item extends {readonly id: number}> {
  readonly items: Item[] = [];

  push(item: Item): void {
    this.raise(item, this.items.length);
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

  /** Returns whether it was there. */
  remove(item: Item): boolean {
    const index = this.items.indexOf(item);
    if (index < 0) return false;
    this.raise(item, index, -Infinity);
    this.pop();
    return true;
  }

  private raise(item: Item, from: number, id = item.id): void {
    const {items} = this;
    let index = from;
    for (let parent = (index - 1) >> 1; index > 0 && items[parent].id > id; index = parent, parent = (index - 1) >> 1) {
      items[index] = items[parent];
    }
    items[index] = item;
  }
}
