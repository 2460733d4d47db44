-- Sends the requests in a file, each ended by byte 1, in rotation.
local requests, position = {}, 0

function init(arguments)
  for request in io.open(arguments[1], "rb"):read("*a"):gmatch("([^\1]+)\1") do
    requests[#requests + 1] = request
  end
end

function request()
  position = position % #requests + 1
  return requests[position]
end
