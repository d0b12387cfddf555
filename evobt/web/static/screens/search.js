export async function show(page, args, alive) {}
