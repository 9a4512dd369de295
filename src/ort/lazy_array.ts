/** Stands for a typed array that is not read yet. A copy of a tensor's fields can carry it where it could not carry a getter. */

type Fields = Record<PropertyKey, unknown>;

/** `prototype` is that of the array which `read` gives, the same one in each call. Only its length is known without it. */
export function lazyArray<Real extends object>(prototype: object, length: number, read: () => Real): Real {
  return new Proxy(Object.create(prototype) as Real, {
    get(_, key) {
      if (key === 'length') return length;
      const array = read();
      const value = (array as Fields)[key];
      // A typed array's methods refuse a proxy as their `this`.
      return typeof value === 'function' && key !== 'constructor' ? value.bind(array) as unknown : value;
    },
    set: (_, key, value) => Reflect.set(read(), key, value),
    has: (_, key) => Reflect.has(read(), key),
    ownKeys: () => Reflect.ownKeys(read()),
    getOwnPropertyDescriptor: (_, key) => Reflect.getOwnPropertyDescriptor(read(), key),
  });
}
