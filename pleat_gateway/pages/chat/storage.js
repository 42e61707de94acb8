// One value in IndexedDB, whose transactions let tabs change it without losing each other's work.

const resultOf = (request) => new Promise((resolve, reject) => {
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

const opening = indexedDB.open("pleat", 1);
opening.onupgradeneeded = () => opening.result.createObjectStore("chats");
const database = await resultOf(opening);

export const read = (key) => resultOf(database.transaction("chats").objectStore("chats").get(key));

// Stores `next(the stored value)`, and returns it.
export function write(key, next) {
  const transaction = database.transaction("chats", "readwrite");
  const store = transaction.objectStore("chats");
  let value;
  store.get(key).onsuccess = ({ target }) => store.put((value = next(target.result)), key);
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(value);
    transaction.onabort = () => reject(new Error(
      "The browser could not store the chat. Free some disk space, and try again.",
      { cause: transaction.error },
    ));
  });
}
