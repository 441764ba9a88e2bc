// The index's search box. It stays hidden where no script runs. Its text is kept in the address, so Back restores it.

const filter = document.getElementById("filter");

function applyFilter() {
  const words = filter.value.toLowerCase().split(/\s+/);
  for (const section of document.querySelectorAll("section")) {
    for (const card of section.querySelectorAll(".scenario")) {
      const text = `${section.querySelector("h2")?.textContent ?? ""} ${card.textContent}`.toLowerCase();
      card.hidden = !words.every((word) => text.includes(word));
    }
    section.hidden = !section.querySelector(".scenario:not([hidden])");
  }
}

filter.hidden = false;
filter.oninput = () => {
  history.replaceState(null, "", `#${new URLSearchParams(filter.value ? { filter: filter.value } : {})}`);
  applyFilter();
};
window.onpageshow = () => {
  filter.value = new URLSearchParams(location.hash.slice(1)).get("filter") ?? "";
  applyFilter();
};
